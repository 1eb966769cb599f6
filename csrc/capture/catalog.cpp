#include "capture/catalog.h"

namespace tickline {

Catalog::Catalog(const Capture& capture) {
  std::vector<Word> buffer;
  for (size_t at = 0; at < capture.blocks().size(); ++at) {
    if (capture.blocks()[at].header.thread != kCatalogThread) break;
    auto words = capture.read(at, buffer).value_or(std::span<const Word>());
    for_each_record(words, [&](const Word* slot, Word head) {
      if (tag_of(head) != Tag::kLong) return;
      LongRecord record = LongRecord::read(slot, head);
      if (record.op == Op::kFact) facts.emplace_back(record.text);
      if (record.values.empty()) return;
      if (record.op == Op::kThreadName) thread_names[record.values[0]] = record.text;
      if (record.op == Op::kSkip && record.values.size() == 3) {
        skips[record.values[0]] = {Ticks(record.values[1]), Ticks(record.values[2])};
      }
      if (record.op == Op::kHookChange && record.values.size() == 4 &&
          Ticks(record.values[0]) <= capture.cutoff()) {
        was_hook_off = true;
        if (auto state = static_cast<HookState>(record.values[1]); state != HookState::kPaused) {
          hook_changes.push_back({Ticks(record.values[0]), state == HookState::kOn,
                                  record.values[2] != 0, record.values[3] != 0});
        }
      }
      // Ids are consecutive. Checking that means that damage leaves later names unknown, not wrong.
      if (record.op == Op::kName && record.name == kFirstName + names.size()) {
        names.push_back({static_cast<Kind>(record.values[0]), std::string(record.text)});
      }
    });
  }
}

}  // namespace tickline
