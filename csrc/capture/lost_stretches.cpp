#include "capture/lost_stretches.h"

#include <algorithm>
#include <optional>

#include "capture/thread_list.h"

namespace tickline {
namespace {

// A record is refused unless its block also has room for what may have to precede it. The ends of
// the spans that were open may have taken some of that room, too.
constexpr size_t kSpareWords = 32;

struct BlockSurvey {
  std::optional<Ticks> first, last_admitted;  // ends are admitted even when nothing else is
  Ticks last = 0;
  uint32_t first_tid = 0, last_tid = 0;
  bool is_full = false;
};

BlockSurvey survey(const Capture& capture, size_t index, std::vector<Word>& buffer) {
  const BlockHeader& header = capture.blocks()[index].header;
  std::span<const Word> words = capture.read(index, buffer).value_or(std::span<const Word>());
  BlockSurvey found;
  found.first_tid = found.last_tid = header.tid;
  Ticks base = 0;
  size_t longest = 0, used = 0;
  for_each_record(words, [&](const Word* slot, Word head) {
    Role role = role_of(tag_of(head), op_of(head));
    bool is_long = tag_of(head) == Tag::kLong;
    if (is_long && op_of(head) == Op::kBase) base = slot[1];
    if (is_thread_record(head)) found.last_tid = static_cast<uint32_t>(slot[3]);
    if (role == Role::kBookkeeping) return;
    found.last = is_long ? slot[1] : base + offset_of(head);
    if (!found.first) found.first = found.last;
    if (role == Role::kCloses || role == Role::kClosesById) return;
    found.last_admitted = found.last;
    longest = std::max(longest, words_of(head));
    used = static_cast<size_t>(slot - words.data()) + words_of(head);
  });
  found.is_full = used + longest + kSpareWords >= (header.bytes - sizeof header) / sizeof(Word);
  return found;
}

}  // namespace

// A thread that once finds no room records only ends from then on. The capture does not say which
// threads did, but the last block with anything else of such a thread's is full.
std::vector<LostStretch> find_lost_stretches(const Capture& capture) {
  const CaptureHeader& header = capture.header();
  const auto& blocks = capture.blocks();
  std::vector<LostStretch> lost;
  std::vector<Word> buffer;
  for (size_t first = 0, end = 0; first < blocks.size(); first = end) {
    const BlockHeader& head = blocks[first].header;
    while (end < blocks.size() && blocks[end].header.thread == head.thread) ++end;
    if (head.thread == kCatalogThread) continue;
    if (head.sequence != 0) {
      BlockSurvey oldest = survey(capture, first, buffer);
      if (oldest.first) lost.push_back({oldest.first_tid, header.start.ticks, *oldest.first});
    }
    Ticks last = 0;
    for (size_t at = end; header.dropped_spans && at-- > first;) {
      BlockSurvey newest = survey(capture, at, buffer);
      last = std::max(last, newest.last);
      if (!newest.last_admitted) continue;
      if (!capture.is_cut_short()) last = capture.cutoff();
      if (newest.is_full) lost.push_back({newest.last_tid, *newest.last_admitted, last});
      break;
    }
  }
  return lost;
}

}  // namespace tickline
