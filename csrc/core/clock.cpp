#include "core/clock.h"

#include <cstdlib>
#include <limits>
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
  // The tightest of a few brackets, since an interrupt can land inside any one of them.
  Anchor best{};
  Ticks narrowest = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < 4; ++attempt) {
    Ticks before = now();
    int64_t time = nanoseconds(other);
    Ticks width = now() - before;
    if (width < narrowest) {
      narrowest = width;
      best = {before + width / 2, time};
    }
  }
  return best;
}

double rate_between(Anchor earlier, Anchor later) {
  if (g_source == Source::kMonotonic || later.ticks <= earlier.ticks) return 1;
  return static_cast<double>(later.nanoseconds - earlier.nanoseconds) /
         static_cast<double>(later.ticks - earlier.ticks);
}

}  // namespace tickline::clock
