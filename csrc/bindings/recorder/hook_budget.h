// Decides when Python 3.11's profile hook has cost too much. While the hook is on, all Python code
// is slower, traced or not, so muting a function saves little. Use it only with the GIL.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/clock.h"

namespace tickline::bindings {

class HookBudget {
 public:
  HookBudget() = default;

  // `call_ns` is what the hook adds to a call, and `step_ns` to a line or to a call of C code.
  HookBudget(double share, double call_ns, double step_ns)
      : share_(share),
        call_ns_(call_ns),
        step_ns_(step_ns),
        settled_at_ns_(clock::nanoseconds(CLOCK_MONOTONIC)) {}

  bool is_set() const { return share_ > 0; }

  // Counts an event. Returns true if it is time to call settle().
  bool count(bool is_call) {
    calls_ += is_call;
    return ++events_ >= kEventsPerSettlement;
  }

  // Charges the events that were counted. Returns false if the hook is over its budget. Imports
  // have an account of their own, so that a large library does not use up what the program needs.
  bool settle(bool is_importing) {
    int64_t now_ns = clock::nanoseconds(CLOCK_MONOTONIC);
    double earned_ns = share_ * static_cast<double>(now_ns - std::exchange(settled_at_ns_, now_ns));
    double on_calls_ns = calls_ * call_ns_, on_all_ns = on_calls_ns + (events_ - calls_) * step_ns_;
    calls_ = events_ = 0;
    if (is_importing) return imports_.charge(on_calls_ns - earned_ns);
    bool are_calls_within = program_calls_.charge(on_calls_ns - earned_ns);
    return program_.charge(on_all_ns - earned_ns) && are_calls_within;
  }

  // Call once the recording is partial for another reason. Loops then get no more than calls do.
  void give_up_exactness() { program_.spare_ns = program_calls_.spare_ns; }

  // Call when the hook goes off. Each time that it proves too costly again at once, it stays off
  // longer.
  void begin_rest() {
    bool was_on_briefly = settled_at_ns_ - rested_until_ns_ < rest_ns_;
    rest_ns_ = was_on_briefly ? std::min(2 * rest_ns_, kLongestRestNs) : kShortestRestNs;
    rested_until_ns_ = settled_at_ns_ + rest_ns_;
  }

  bool has_rested() const { return clock::nanoseconds(CLOCK_MONOTONIC) >= rested_until_ns_; }

  // Call when the hook comes back. It gets only enough to show whether the program has calmed down.
  void end_rest() {
    settled_at_ns_ = rested_until_ns_ = clock::nanoseconds(CLOCK_MONOTONIC);
    for (Account* account : {&program_calls_, &program_}) {
      account->debt_ns =
          std::min(account->debt_ns, account->spare_ns - share_ * kShortestRestNs / 4);
    }
  }

 private:
  static constexpr int64_t kShortestRestNs = 250'000'000, kLongestRestNs = 64'000'000'000;
  static constexpr uint32_t kEventsPerSettlement = 1024;

  struct Account {
    bool charge(double cost_ns) { return (debt_ns = std::max(debt_ns + cost_ns, 0.0)) < spare_ns; }

    double spare_ns, debt_ns = 0;
  };

  double share_ = 0, call_ns_ = 0, step_ns_ = 0;
  int64_t settled_at_ns_ = 0, rested_until_ns_ = 0, rest_ns_ = 0;
  // Beyond its share of the time, the hook may cost this much, so that a short program keeps its
  // exact counts. Calls get less than loops do, because a program with many has little use for
  // their counts.
  Account imports_{20e6}, program_calls_{20e6}, program_{150e6};
  uint32_t calls_ = 0, events_ = 0;
};

}  // namespace tickline::bindings
