// What a thread is running, among the things that take turns on one: asyncio's and trio's tasks,
// and greenlets. Finding and naming them runs none of the program's code.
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
  TrackId id = 0;  // the thread's own, if it is in no task
  CpuClock clock;
  std::optional<std::string> new_name;  // unless this log has been told it already
};

// `place` stands for the calling thread's log.
Track current(uint64_t place, bool is_timed);

}  // namespace tickline::bindings::tasks
