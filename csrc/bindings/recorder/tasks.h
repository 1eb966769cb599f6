// Finds the asyncio task, trio task or greenlet that a thread is running, and its name, without
// running any of the program's code.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "core/record.h"

namespace tickline::bindings::tasks {

using CpuClock = std::shared_ptr<std::atomic<int64_t>>;

struct Track {
  // 0, the thread's own track, if no task is running
  TrackId id = 0;
  CpuClock clock;
  std::optional<std::string> new_name;  // set only if this log has not recorded the name yet
};

// While a request's own task runs, its events go to the request's lane. A server would otherwise
// have a track for every request.
struct Lane {
  const void* task = nullptr;
  TrackId id = 0;
};
inline constinit thread_local Lane t_lane;

// The address of the running asyncio task, or null.
const void* running_task();

// Returns the running task's track. `log_key` identifies the calling thread's log, and `is_timed`
// says whether CPU time is being recorded.
Track current(uint64_t log_key, bool is_timed);

}  // namespace tickline::bindings::tasks
