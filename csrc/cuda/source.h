// Feeds CUPTI's activity records into the active recording. CUPTI has one subscriber, so there is
// one of these. In a fork of a process that has loaded CUPTI, `start` throws and the rest do
// nothing.
#pragma once

#include <cstdint>
#include <string>

namespace tickline::cuda::source {

// Returns CUPTI's version. Throws Unavailable, leaving nothing enabled. The first library that
// loads serves the process for good.
uint32_t start(const std::string& library);

// Has CUPTI collect, and throws its records away until `start`, which then costs the program
// nothing. `end_warm_up` gives CUPTI back unless `start` has been called since.
void warm_up(const std::string& library, uint64_t max_bytes);
void end_warm_up();

// Disabling waits for the devices.
void set_enabled(bool enabled);

// Records what the devices have finished, without waiting for them.
void flush();

// Waits for the devices, records all, and gives CUPTI back.
void stop();

}  // namespace tickline::cuda::source
