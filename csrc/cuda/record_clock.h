// Converts the times in CUPTI's records to our ticks.
//
// CUPTI can be given our clock instead, but that is unreliable. From CUDA 12.6 to 13.0, each
// registration of a clock corrupts the times of one more kernel, and an existing context may ignore
// it.
#pragma once

#include <optional>
#include <vector>

#include "core/clock.h"
#include "cuda/cupti.h"

namespace tickline::cuda {

class RecordClock {
 public:
  // Returns the clock that CUPTI uses by default, which is the wall clock except under WSL.
  static clockid_t clock_of(const Cupti& cupti);

  explicit RecordClock(clockid_t cupti_clock);

  Ticks latest() const { return wall_.anchors.back().ticks; }

  // Reads the clocks, which must be done after a record was stamped and before it is converted.
  // Returns false if the wall clock has been set since the last time, in a way that leaves the
  // timestamps from just before then in doubt.
  bool update();

  // Returns nothing if the timestamp is far from the recording on every clock that CUPTI might use.
  std::optional<Ticks> to_ticks(uint64_t stamp) const;

  // Whether the timestamp is from before this object was created, by any amount.
  bool is_before_start(uint64_t stamp) const;

 private:
  // Paired readings of our clock and another. NTP varies their relative rate, so conversion
  // interpolates between neighbouring pairs instead of using one rate.
  struct Readings {
    void add(clock::Anchor anchor);
    // Call when the other clock has jumped by `step` against ours, and now reads `present`. Returns
    // whether earlier timestamps can still be told from later ones.
    bool jump(int64_t step, int64_t present);
    int64_t after_jumps(int64_t stamp) const;
    std::optional<Ticks> to_ticks(int64_t stamp) const;

    struct Jump {
      int64_t latest_before, step;
    };

    std::vector<clock::Anchor> anchors;
    std::vector<Jump> jumps;
  };

  const clockid_t cupti_clock_;
  int64_t wall_offset_;
  Ticks shift_ = clock::read().shift;
  Readings wall_;
  Readings cycles_;  // once torch.profiler has run, CUPTI keeps using the cycle counter
};

}  // namespace tickline::cuda
