// Saves the stretch around each slow request or step of a flight recorder. The saving is done on a
// thread that never takes the GIL, and that exists only while there is something to save.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "core/clock.h"

namespace tickline::slow_keeper {

// A run's processes count what they saved and passed over in one file, RUN.slow.
inline constexpr std::string_view kTallySuffix = ".slow";

struct Options {
  std::string folder;
  int64_t threshold_ns;
  uint64_t max_bytes;  // of all the capture files in the folder
};

// Watches the active recording. Unless that is an ancestor's, this also saves a file with no
// events, from which a reader learns the run's options. Throws std::system_error if it cannot.
void start(Options options);

// Returns once all that was slow has been saved or counted.
void stop();

// Nothing shorter than this can be slow.
inline constinit std::atomic<Ticks> g_least_ticks{UINT64_MAX};

void note_request_slow(Ticks start, Ticks end);

inline void note_request(Ticks start, Ticks end) {
  if (end - start >= g_least_ticks.load(std::memory_order_relaxed)) [[unlikely]] {
    note_request_slow(start, end);
  }
}

}  // namespace tickline::slow_keeper
