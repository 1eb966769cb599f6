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
  // What the kernel counted between two readings. If it keeps no counts, only the length is set.
  struct Interval {
    int64_t length_ns;
    int64_t ready_ns;  // on a core or waiting for one
    int64_t turns;     // how many times the thread was given a core
  };

  struct Reading {
    bool has_run;                          // since the reading before
    std::optional<SystemCall> blocked_in;  // empty if it is running, or ready to
    bool lacks_core;
    Interval since_last;
  };

  // `folder` is the thread's in /proc.
  explicit ThreadProbe(const std::string& folder);
  Reading read();

 private:
  // The three numbers of `schedstat`.
  struct Totals {
    int64_t running_ns, delay_ns, turns;  // delay is time spent waiting for a core
    bool operator==(const Totals&) const = default;
  };

  Totals read_totals();
  bool spend_delay(int64_t interval_ns);

  const std::string folder_;
  ProcFile call_file_, schedule_file_;
  std::string call_;
  Totals totals_{};
  int64_t read_at_ns_ = 0;
  int64_t unspent_delay_ns_ = 0;  // the delay that no sample has stood for yet
};

}  // namespace tickline::sampler
