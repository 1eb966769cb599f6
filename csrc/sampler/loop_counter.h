// Counts the turns of a thread's main loop, which is the outermost long `for` loop in the user's
// code. It reads how far the loop's iterator has got, and so costs the program nothing.
#pragma once

#include <optional>
#include <span>

#include "sampler/frame_reader.h"

namespace tickline::sampler {

struct LoopPosition {
  Address iterator = 0;
  int64_t turn = 0;  // rises by one with each turn, from no particular start
};

// `frames` are outermost first. The loop of `followed` is taken even when it has few turns left.
std::optional<LoopPosition> find_main_loop(std::span<const LiveFrame> frames, Address followed,
                                           const FrameReader& reader, const Objects& objects);

// Returns the turns since `latest`, or kAnotherLoop, and then updates `latest`.
int32_t count_turns(LoopPosition& latest, const std::optional<LoopPosition>& found);

}  // namespace tickline::sampler
