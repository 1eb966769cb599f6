// Counts, by cause, the CUDA activity that is missing from the recording.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/recording.h"

namespace tickline::cuda {

class Losses {
 public:
  enum Cause {
    kDropped,
    kOverflowed,
    kUnstamped,
    kMistimed,
    kUnreadable,
    kUnreturned,
    kClockSet,
    kCauses
  };

  void add(Cause cause, uint64_t count = 1) { counts_[cause] += count; }

  // Writes the new counts into the recording as notes, where they survive a crash.
  void publish(Recording& recording);

  void forget() {
    for (auto& count : counts_) count = 0;
  }

 private:
  std::atomic<uint64_t> counts_[kCauses] = {};
};

}  // namespace tickline::cuda
