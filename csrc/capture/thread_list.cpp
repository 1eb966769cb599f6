#include "capture/thread_list.h"

namespace tickline {

ThreadList::ThreadList(const Capture& capture) {
  std::vector<Word> buffer;
  for (size_t at = 0; at < capture.blocks().size(); ++at) {
    const BlockHeader& header = capture.blocks()[at].header;
    if (header.thread == kCatalogThread) continue;
    if (capture.header().version == 1) {
      by_tid[header.tid] = header.thread;
      continue;
    }
    auto words = capture.read(at, buffer).value_or(std::span<const Word>());
    for_each_record(words, [&](const Word* slot, Word head) {
      if (!is_thread_record(head)) return;
      LongRecord record = LongRecord::read(slot, head);
      auto thread = static_cast<uint32_t>(record.values[0]);
      uint32_t& latest = by_tid[static_cast<uint32_t>(record.values[1])];
      latest = std::max(latest, thread);
      names[thread] = record.text;
    });
  }
}

}  // namespace tickline
