#include "core/clock.h"

#include <cstdlib>
#include <string_view>

#include "core/platform.h"

namespace tickline::clock {

Ticks monotonic_slow() { return nanoseconds(CLOCK_MONOTONIC); }

Source best_source() {
  static const bool trusted = platform::kernel_trusts_cycle_counter();
  const char* wanted = std::getenv("TICKLINE_CLOCK");
  bool refused = wanted && std::string_view(wanted) == "monotonic";
  return trusted && !refused ? Source::kCycles : Source::kMonotonic;
}

Anchor anchor(clockid_t other) {
  return read_together(now, [other] { return nanoseconds(other); });
}

double rate_between(Anchor earlier, Anchor later) {
  if (g_source == Source::kMonotonic || later.ticks <= earlier.ticks) return 1;
  return static_cast<double>(later.nanoseconds - earlier.nanoseconds) /
         static_cast<double>(later.ticks - earlier.ticks);
}

}  // namespace tickline::clock
