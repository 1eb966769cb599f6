// The clock. Records hold ticks, which become nanoseconds only when they are read.
//
// Like CLOCK_MONOTONIC, the clock stands still while the machine is suspended. The cycle counter
// may instead run on, or start again from zero, so ticks are the counter plus a shift that makes up
// for that.
#pragma once

#include <time.h>

#include <atomic>
#include <cstdint>

namespace tickline {

using Ticks = uint64_t;

namespace clock {

// Capture files store these numbers.
enum class Source : uint32_t { kMonotonic = 0, kCycles = 1 };

inline std::atomic<Source> g_source{Source::kMonotonic};

inline int64_t nanoseconds(clockid_t id) {
  timespec time;
  clock_gettime(id, &time);
  return time.tv_sec * int64_t{1'000'000'000} + time.tv_nsec;
}

inline Ticks cycles() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  Ticks ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return nanoseconds(CLOCK_MONOTONIC);
#endif
}

Ticks monotonic_slow();

// What the write path reads. Two readings give a duration only if they are less than
// trusted_ticks() apart, because no suspend is that short.
inline Ticks counter() {
  return g_source.load(std::memory_order_relaxed) == Source::kCycles ? cycles() : monotonic_slow();
}

// The result of this process's latest check for a suspend. `checked_at` is stored last.
struct LatestCheck {
  std::atomic<Ticks> checked_at, trusted_for, shift;
};
inline constinit LatestCheck g_latest{};

struct Reading {
  Ticks counter, shift;
};

Reading read_slow();

inline Reading read() {
  if (g_source.load(std::memory_order_relaxed) != Source::kCycles) return {monotonic_slow(), 0};
  Ticks checked_at = g_latest.checked_at.load(std::memory_order_acquire);
  Ticks shift = g_latest.shift.load(std::memory_order_acquire);
  Ticks counter = cycles();
  bool is_trusted = counter - checked_at < g_latest.trusted_for.load(std::memory_order_relaxed);
  return is_trusted ? Reading{counter, shift} : read_slow();
}

inline Ticks now() {
  Reading reading = read();
  return reading.counter + reading.shift;
}

Ticks trusted_ticks();

// Returns the cycle counter if it is reliable here, unless TICKLINE_CLOCK is set to "monotonic".
Source best_source();

// Simultaneous readings of our clock and of another.
struct Anchor {
  Ticks ticks;
  int64_t nanoseconds;
};

// Reads `inner` between two readings of `outer`. An interrupt can delay any one attempt, so this
// makes a few and keeps the fastest.
template <class Outer, class Inner>
Anchor read_together(Outer outer, Inner inner) {
  Anchor best{};
  Ticks narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 4; ++attempt) {
    Ticks before = outer();
    auto time = static_cast<int64_t>(inner());
    if (Ticks width = outer() - before; width < narrowest) {
      narrowest = width;
      best = {before + width / 2, time};
    }
  }
  return best;
}

Anchor anchor(clockid_t other = CLOCK_MONOTONIC);

// Nanoseconds per tick between two anchors on CLOCK_MONOTONIC.
double rate_between(Anchor earlier, Anchor later);

// Relates the cycle counter to CLOCK_MONOTONIC, which tells what the shift must be after a suspend.
// A process tree shares one, so that its processes still agree on the order of events afterwards.
struct Calibration {
  Calibration();

  const Anchor origin;
  std::atomic<double> ticks_per_ns{0};  // from the origin to the latest check; 0 before the first
  std::atomic<Ticks> shift{0};
  std::atomic<int64_t> slept_ns;  // the machine's total, as far as `shift` makes up for it
};

// Call before the clock is first read. `calibration` must never be destroyed.
void use(Calibration& calibration);

}  // namespace clock
}  // namespace tickline
