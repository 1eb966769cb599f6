// What CUDA did that the recording lacks.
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

  // Writes what was added since the last time into the recording's notes, where it outlives a
  // crash.
  void publish(Recording& recording);

  void forget() {
    for (auto& count : counts_) count = 0;
  }

 private:
  std::atomic<uint64_t> counts_[kCauses] = {};
};

}  // namespace tickline::cuda
