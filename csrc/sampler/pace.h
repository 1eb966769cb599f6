// Decides when the sampler takes its next round.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>

#include "core/clock.h"
#include "core/platform.h"

namespace tickline::sampler {

class Pace {
 public:
  explicit Pace(double hz) : period_ns_(1e9 / hz), chance_(platform::random_id()) {}

  // Call once after each round. Returns a time on the monotonic clock.
  int64_t next_round_ns(int64_t round_began_ns) {
    int64_t used_ns = clock::nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    // The cost is averaged over many rounds. A pause that followed from the last round's alone
    // would give more weight to the stacks that take longer to read.
    cost_ns_ += (static_cast<double>(used_ns - used_ns_) - cost_ns_) / kAveragedRounds;
    used_ns_ = used_ns;
    // With a fixed period, a loop of the same period would always be seen at one place.
    double period_ns = std::max(period_ns_, cost_ns_ / kShareOfCore);
    return round_began_ns + static_cast<int64_t>(period_ns * spread_(chance_));
  }

 private:
  // benchmarks/sampling.py checks that these keep the sampler under 5% of a core.
  static constexpr double kShareOfCore = 0.04, kAveragedRounds = 16;

  const double period_ns_;
  double cost_ns_ = 0;
  int64_t used_ns_ = clock::nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  std::mt19937_64 chance_;
  std::uniform_real_distribution<double> spread_{0.5, 1.5};
};

}  // namespace tickline::sampler
