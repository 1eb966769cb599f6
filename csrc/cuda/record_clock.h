// Converts the times in CUPTI's records to our ticks.
//
// CUPTI could stamp them with our clock, but each registration of a clock spoils the times of one
// more kernel from CUDA 12.6 to 13.0, and a context that exists already may ignore it.
#pragma once

#include <optional>
#include <vector>

#include "core/clock.h"
#include "cuda/cupti.h"

namespace tickline::cuda {

class RecordClock {
 public:
  // CUPTI's own clock: the wall clock, except under WSL.
  static clockid_t clock_of(const Cupti& cupti);

  explicit RecordClock(clockid_t theirs);

  Ticks latest() const { return wall_.anchors.back().ticks; }

  // Reads the clocks, which must be done after a record was stamped and before it is converted.
  // Returns false if the wall clock has been set since the last time.
  bool update();

  // Nothing for a time that is far from the recording on every clock that CUPTI may be using.
  std::optional<Ticks> to_ticks(uint64_t stamp) const;

  // Whether it is earlier than the making of this clock, however much.
  bool is_before_start(uint64_t stamp) const;

 private:
  // Readings of our clock and another. NTP varies the rate between them, so one line will not do.
  struct Readings {
    void add(clock::Anchor anchor);
    std::optional<Ticks> to_ticks(int64_t stamp) const;

    std::vector<clock::Anchor> anchors;
  };

  const clockid_t theirs_;
  int64_t wall_offset_;
  Readings wall_;
  Readings cycles_;  // torch.profiler leaves CUPTI on the cycle counter, once it has run
};

}  // namespace tickline::cuda
