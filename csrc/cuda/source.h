// Feeds CUPTI's activity records into the active recording. CUPTI allows one subscriber, so this
// state is process-wide. In a forked child of a process that has loaded CUPTI, `start` throws and
// the other functions do nothing.
#pragma once

#include <cstdint>
#include <string>

namespace tickline::cuda::source {

// Returns CUPTI's version. On failure, throws Unavailable and leaves nothing enabled. The first
// library that loads is used for the rest of the process's life.
uint32_t start(const std::string& library);

// Turns CUPTI on but discards its records until `start` is called, so that `start` does not delay
// the program. `end_warm_up` unsubscribes, unless `start` has been called in between.
void warm_up(const std::string& library, uint64_t max_bytes);
void end_warm_up();

// Disabling waits for the devices.
void set_enabled(bool enabled);

// Records what the devices have finished, without waiting for them.
void flush();

// Waits for the devices, records everything that remains, and unsubscribes from CUPTI.
void stop();

}  // namespace tickline::cuda::source
