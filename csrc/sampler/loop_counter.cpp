#include "sampler/loop_counter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/sample_record.h"

namespace tickline::sampler {
namespace {

// A shorter loop, such as one over epochs, says too little of how a turn's time changes.
constexpr int64_t kShortestLoop = 12;
constexpr int kMostLoopsTried = 6;
constexpr int64_t kMostTurns = int64_t{1} << 60;

struct Progress {
  int64_t turn, length;  // the loop has at least `length` turns
};

// The iterator may have been freed, so its numbers may be anything.
std::optional<Progress> progress_of(Address iterator, const Objects& objects) {
  const tickline_layout& layout = objects.layout;
  Copy copy = objects.memory.copy(iterator, layout.iterator.size);
  auto number = [&](int32_t offset) {
    return std::clamp<int64_t>(copy.at<int64_t>(offset), 0, kMostTurns);
  };
  Address type = copy.at(layout.object.type);
  int64_t index = number(layout.iterator.index);
  if (type == layout.types.enumerate || type == layout.types.sequence_iterator)
    return Progress{index, index};
  if (type == layout.types.list_iterator || type == layout.types.tuple_iterator) {
    Address length = objects.memory.word(copy.at(layout.iterator.sequence) + layout.object.length);
    return Progress{index, static_cast<int64_t>(length)};
  }
  if (type != layout.types.range_iterator) return std::nullopt;
  int64_t length = number(layout.iterator.range_length);
  return Progress{layout.iterator.range_counts_down ? -length : index, length};
}

}  // namespace

std::optional<LoopPosition> find_main_loop(std::span<const LiveFrame> frames, Address followed,
                                           const FrameReader& reader, const Objects& objects) {
  int tried = 0;
  for (const LiveFrame& frame : frames) {
    unsigned slots = frame.code->is_users ? frame.instruction().loop_slots : 0;
    for (; slots && tried < kMostLoopsTried; slots &= slots - 1, ++tried) {
      Address iterator = reader.operand_of(frame, std::countr_zero(slots));
      std::optional<Progress> progress = progress_of(iterator, objects);
      if (progress && (iterator == followed || progress->length >= kShortestLoop))
        return LoopPosition{iterator, progress->turn};
    }
  }
  return std::nullopt;
}

int32_t count_turns(LoopPosition& latest, const std::optional<LoopPosition>& found) {
  if (!found) return 0;
  LoopPosition before = std::exchange(latest, *found);
  if (before.iterator != found->iterator || before.turn > found->turn) return kAnotherLoop;
  return static_cast<int32_t>(std::min<int64_t>(found->turn - before.turn, INT32_MAX - 1));
}

}  // namespace tickline::sampler
