// Asks the kernel what one thread is doing.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "sampler/proc_files.h"

namespace tickline::sampler {

struct SystemCall {
  int64_t number;  // -1 if the thread is blocked elsewhere, as in a page fault, or if it is unknown
  std::array<uint64_t, 6> arguments;
};

class ThreadProbe {
 public:
  struct Reading {
    bool has_run;                          // since the reading before
    std::optional<SystemCall> blocked_in;  // empty if it is running, or ready to
    bool lacks_core;
  };

  // `folder` is the thread's in /proc. `now_ns` is on the monotonic clock.
  explicit ThreadProbe(const std::string& folder);
  Reading read(int64_t now_ns);

 private:
  bool spend_delay(int64_t interval_ns);

  const std::string folder_;
  ProcFile call_file_, schedule_file_;
  std::string call_, schedule_;
  int64_t read_at_ns_ = 0;
  int64_t delay_ns_ = 0;          // the thread's total of time spent waiting for a core
  int64_t unspent_delay_ns_ = 0;  // the part of that which no sample has stood for yet
};

}  // namespace tickline::sampler
