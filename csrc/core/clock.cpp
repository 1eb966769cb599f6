#include "core/clock.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>

#include "core/platform.h"

namespace tickline::clock {
namespace {

// Suspending and resuming takes far longer than this. A thread that records writes a new base this
// often, which adds 320 bytes a second.
constexpr double kTrustedNs = 50e6;

// A counter that starts again at every resume soon repeats the readings that followed the last one.
// A thread that has been idle since then must not find its old base still valid.
constexpr double kYoungCounterNs = 30e9, kTrustedWhileYoungNs = 1e6;

// Far more than the error in a reading of slept_ns().
constexpr int64_t kShortestSleepNs = 1'000'000;

std::atomic<Calibration*> g_calibration;

Anchor anchor_cycles() { return read_together(cycles, monotonic_slow); }

// Of these two clocks, only CLOCK_BOOTTIME runs during a suspend.
int64_t slept_ns() {
  Anchor both = read_together(monotonic_slow, [] { return nanoseconds(CLOCK_BOOTTIME); });
  return both.nanoseconds - static_cast<int64_t>(both.ticks);
}

double ticks_per_ns(Anchor earlier, Anchor later) {
  return static_cast<double>(later.ticks - earlier.ticks) /
         static_cast<double>(std::max<int64_t>(later.nanoseconds - earlier.nanoseconds, 1));
}

// Measures the rate over a millisecond, for a process that slept before it had ever recorded.
double ticks_per_ns_now() {
  Anchor first = anchor_cycles(), last = first;
  // The count ends the loop if a library such as libfaketime has frozen the clock.
  for (int left = 1 << 16; left > 0 && last.nanoseconds - first.nanoseconds < 1'000'000; --left) {
    last = anchor_cycles();
  }
  return ticks_per_ns(first, last);
}

}  // namespace

Ticks monotonic_slow() { return nanoseconds(CLOCK_MONOTONIC); }

Calibration::Calibration() : origin(anchor_cycles()), slept_ns(clock::slept_ns()) {}

void use(Calibration& calibration) {
  g_calibration = &calibration;
  g_latest.trusted_for = 0;
}

// No lock is needed. Threads that notice a suspend together work out the same shift, to within the
// error of an anchor.
Reading read_slow() {
  Calibration& shared = *g_calibration;
  int64_t made_up_for = shared.slept_ns;
  Ticks shift = shared.shift;
  Anchor reading = anchor_cycles();
  double rate;
  if (int64_t slept = slept_ns(); slept - made_up_for < kShortestSleepNs) {
    rate = ticks_per_ns(shared.origin, {reading.ticks + shift, reading.nanoseconds});
  } else {
    rate = shared.ticks_per_ns > 0 ? shared.ticks_per_ns.load() : ticks_per_ns_now();
    reading = anchor_cycles();  // the first may be from before the suspend
    auto awake_ns = static_cast<double>(reading.nanoseconds - shared.origin.nanoseconds);
    shared.shift = shift = shared.origin.ticks + std::llround(awake_ns * rate) - reading.ticks;
    shared.slept_ns = slept;
  }
  shared.ticks_per_ns = rate;
  g_latest.shift = shift;
  bool is_young = static_cast<double>(reading.ticks) < kYoungCounterNs * rate;
  g_latest.trusted_for = std::llround((is_young ? kTrustedWhileYoungNs : kTrustedNs) * rate);
  g_latest.checked_at = reading.ticks;
  return {reading.ticks, shift};
}

Ticks trusted_ticks() {
  return g_source == Source::kCycles ? g_latest.trusted_for.load() : UINT64_MAX;
}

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
