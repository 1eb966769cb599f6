// Decides when Python 3.11's profile hook has cost too much. While the hook is on, all Python code
// is slower, traced or not, so muting a function saves little. Use it only with the GIL.
#pragma once

#include <algorithm>
#include <cstdint>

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
        checked_at_ns_(clock::nanoseconds(CLOCK_MONOTONIC)) {}

  bool is_set() const { return share_ > 0; }

  // Counts an event. Returns false if the hook is over its budget.
  bool spend(bool is_call) {
    calls_ += is_call;
    return ++events_ < kEventsPerCheck || check();
  }

 private:
  static constexpr uint32_t kEventsPerCheck = 1024;

  // Beyond its share of the time, the hook may cost this much, so that a short program keeps its
  // exact counts. Calls get less than loops do, because a program with many has little use for
  // their counts.
  static constexpr double kSpareForCallsNs = 20e6, kSpareNs = 150e6;

  bool check() {
    int64_t now_ns = clock::nanoseconds(CLOCK_MONOTONIC);
    double earned_ns = share_ * static_cast<double>(now_ns - checked_at_ns_);
    double on_calls_ns = calls_ * call_ns_, on_steps_ns = (events_ - calls_) * step_ns_;
    debt_for_calls_ns_ = std::max(debt_for_calls_ns_ + on_calls_ns - earned_ns, 0.0);
    debt_ns_ = std::max(debt_ns_ + on_calls_ns + on_steps_ns - earned_ns, 0.0);
    checked_at_ns_ = now_ns;
    calls_ = events_ = 0;
    return debt_for_calls_ns_ < kSpareForCallsNs && debt_ns_ < kSpareNs;
  }

  double share_ = 0, call_ns_ = 0, step_ns_ = 0;
  int64_t checked_at_ns_ = 0;
  double debt_for_calls_ns_ = 0, debt_ns_ = 0;
  uint32_t calls_ = 0, events_ = 0;
};

}  // namespace tickline::bindings
