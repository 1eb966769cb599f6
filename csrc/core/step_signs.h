// Tells, while a program runs, where the steps of its training loop begin.
#pragma once

#include <unistd.h>

#include <atomic>
#include <optional>
#include <utility>

#include "core/platform.h"
#include "core/training_turns.h"
#include "include/tickline_bridge.h"

namespace tickline {

// If set, this hears of every sign too. `nodes` is how many nodes autograd has made so far.
inline constinit std::atomic<void (*)(tickline_step_sign, uint64_t nodes)> g_on_step_sign{nullptr};

// Only the strongest kind of sign that has been seen counts.
class StepSigns {
 public:
  struct Reading {
    bool begins_loop = false;      // the steps before it were told by a weaker kind
    std::optional<uint64_t> step;  // the number of the step that begins, if one does
  };

  Reading read(tickline_step_sign sign, uint64_t nodes) {
    if (sign == TICKLINE_SIGN_FETCH) {
      turns_.note_fetch();
      // A loader on another thread is prefetching, and its batches are not the loop's steps.
      if (platform::thread_id() != static_cast<uint32_t>(getpid())) return {};
    }
    if (sign < strongest_) return {};
    bool begins_loop = sign > std::exchange(strongest_, sign);
    if (sign != TICKLINE_SIGN_UPDATE) return {begins_loop, ++count_};
    if (!turns_.ends_with_update(nodes)) return {begins_loop, {}};
    return {begins_loop, turns_.number()};
  }

 private:
  TrainingTurns turns_;
  int strongest_ = 0;
  uint64_t count_ = 0;
};

}  // namespace tickline
