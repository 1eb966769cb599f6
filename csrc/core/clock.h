// The clock. The write path stores raw ticks, which become nanoseconds only when they are read.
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

inline Ticks read(Source source) { return source == Source::kCycles ? cycles() : monotonic_slow(); }
inline Ticks now() { return read(g_source.load(std::memory_order_relaxed)); }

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

}  // namespace clock
}  // namespace tickline
