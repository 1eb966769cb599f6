#pragma once

#include <cmath>
#include <cstdint>

#include "core/clock.h"

namespace tickline {

// Converts ticks to nanoseconds since `origin`. One linear function serves the whole run, so that
// no two threads or processes can disagree about the order of events.
struct Timebase {
  int64_t nanoseconds(Ticks ticks) const {
    // Clamping to about 36 years keeps sums of times from overflowing, whatever a damaged file
    // holds.
    constexpr double kLatestTime = 0x1p60;
    double time = static_cast<int64_t>(ticks - origin) * ns_per_tick + 0.5;
    return static_cast<int64_t>(std::fabs(time) < kLatestTime ? time
                                                              : std::copysign(kLatestTime, time));
  }

  Ticks origin;
  double ns_per_tick;
};

}  // namespace tickline
