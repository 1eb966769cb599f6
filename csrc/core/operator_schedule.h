// Decides when torch's operators are recorded under an overhead budget: in whole steps, or in slots
// of time while there are no steps. It reads no clock, and all its times are in nanoseconds.
#pragma once

#include <cstdint>

namespace tickline {

class OperatorSchedule {
 public:
  // `share` is the budget, and `operator_ns` is what recording one operator costs.
  OperatorSchedule(double share, double operator_ns, int64_t now);

  bool is_on() const { return is_on_; }
  bool is_stepping() const { return is_stepping_; }

  // While it is off, call pass_time() by this time, even if nothing else happens.
  int64_t next_check() const { return next_check_; }

  void count_operators(uint64_t count) { operators_ += count; }

  // Call when steps begin to be marked in a new way, before the first of them.
  void begin_loop(int64_t now);
  void begin_step(int64_t now, uint64_t number);
  void pass_time(int64_t now);

  // Stays on until the next call of begin_step() or pass_time() decides otherwise.
  void turn_on(int64_t now);

 private:
  double settle(int64_t now);
  double chance() const;
  void count_steady(double step_ns);
  void watch_for_slow(double step_ns, uint64_t number);
  bool wants_step(uint64_t number);

  double share_, operator_ns_;
  bool is_on_ = true, is_stepping_ = false;
  int64_t settled_at_, next_check_ = 0;
  uint64_t operators_ = 0;  // since `settled_at_`
  double credit_ns_;        // while there is some, every operator is recorded
  double cost_rate_ = 0;    // the share of the time that recording takes while it is on

  int64_t step_began_at_;
  double typical_ns_ = 0, fastest_ns_ = 0;
  int steady_steps_ = 0, sampled_steps_left_ = 0;

  double slow_credit_ns_, slowest_ns_ = 0;
  int steps_left_after_slow_ = 0;
  bool is_after_slow_ = false;  // which is why this step is on
  uint64_t last_slow_step_ = 0, expected_slow_step_ = 0;
};

}  // namespace tickline
