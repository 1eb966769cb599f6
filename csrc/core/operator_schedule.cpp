#include "core/operator_schedule.h"

#include <algorithm>
#include <utility>

namespace tickline {
namespace {

// Beyond its share of the time, recording may cost this much, so that a short program keeps every
// operator. So do this many steady steps, whatever they cost.
constexpr double kAllowanceNs = 100e6;
constexpr int kFirstSteadySteps = 12;

// If not every operator fits the budget, these parts of it pay for a sample of the steps and for
// the steps after slow ones. The rest is left for the scopes, calls and samples of every step
// (benchmarks/host_bound.py).
constexpr double kSampledPart = 0.3, kAfterSlowPart = 0.1;
constexpr double kAfterSlowAllowanceNs = 50e6;

// Steps are sampled in pairs, so that an analysis can see how one leads to the next.
constexpr int kStepsPerSample = 2, kStepsAfterSlow = 16;
constexpr int64_t kSlotNs = 20'000'000;

// A step is slow if it takes this many times as long as is typical. If it takes far longer still,
// the loop may have ended, and slots take over.
constexpr double kSlowFactor = 2, kOverdueFactor = 8, kShortestOverdueNs = 1e9;

// Threads report their operators in batches. Without a debt, a step in which none reports would
// seem to fit the budget.
constexpr double kMostOperatorsOwed = 1024;

constexpr double kRateMemoryNs = 50e6, kTypicalMemorySteps = 16;
constexpr int64_t kMostSlotsAhead = 1000;

// A hash has no period that could coincide with one of the job's. It also gives every rank the same
// choice. Ranks wait for each other, so the job would otherwise pay for the choices of them all.
bool is_chosen(uint64_t number, double chance) {
  uint64_t bits = (number + 1) * 0x9E3779B97F4A7C15;
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  return static_cast<double>(bits >> 11) * 0x1p-53 < chance;
}

}  // namespace

OperatorSchedule::OperatorSchedule(double share, double operator_ns, int64_t now)
    : share_(share),
      operator_ns_(operator_ns),
      settled_at_(now),
      credit_ns_(kAllowanceNs),
      step_began_at_(now),
      slow_credit_ns_(kAfterSlowAllowanceNs) {}

// Charges the operators that were counted, and returns their cost. Time earns credit only while
// recording is on, so there is credit again only once the operators fit the budget.
double OperatorSchedule::settle(int64_t now) {
  auto elapsed = static_cast<double>(std::max<int64_t>(now - std::exchange(settled_at_, now), 1));
  double cost = static_cast<double>(std::exchange(operators_, 0)) * operator_ns_;
  slow_credit_ns_ =
      std::min(slow_credit_ns_ + kAfterSlowPart * share_ * elapsed, kAfterSlowAllowanceNs);
  if (!is_on_) return 0;
  credit_ns_ = std::clamp(credit_ns_ + share_ * elapsed - cost, -kMostOperatorsOwed * operator_ns_,
                          kAllowanceNs);
  cost_rate_ += (cost / elapsed - cost_rate_) * std::min(elapsed / kRateMemoryNs, 1.0);
  return cost;
}

double OperatorSchedule::chance() const {
  return cost_rate_ <= share_ ? 1 : kSampledPart * share_ / std::min(cost_rate_, 1.0);
}

void OperatorSchedule::begin_loop(int64_t now) {
  settle(now);
  credit_ns_ = kAllowanceNs;
  steady_steps_ = 0;
  fastest_ns_ = 0;
}

void OperatorSchedule::begin_step(int64_t now, uint64_t number) {
  auto step_ns = static_cast<double>(now - std::exchange(step_began_at_, now));
  double cost = settle(now);
  if (is_after_slow_) slow_credit_ns_ -= cost;
  if (steady_steps_ <= kFirstSteadySteps) {
    count_steady(step_ns);
  } else {
    watch_for_slow(step_ns, number);
  }
  is_stepping_ = true;
  is_on_ = wants_step(number);
  double patience = std::max(kOverdueFactor * typical_ns_, kShortestOverdueNs);
  next_check_ = now + static_cast<int64_t>(patience);
}

// The steps so far were only warm-up if this one is far quicker than all of them.
void OperatorSchedule::count_steady(double step_ns) {
  bool is_first = steady_steps_ <= 1;  // the time before the first step is no step
  if (!is_first && kSlowFactor * step_ns < fastest_ns_) steady_steps_ = 1;
  fastest_ns_ = is_first ? step_ns : std::min(fastest_ns_, step_ns);
  typical_ns_ = steady_steps_++ < kFirstSteadySteps ? step_ns : fastest_ns_;
}

// `number` is that of the step after the one that took `step_ns`.
void OperatorSchedule::watch_for_slow(double step_ns, uint64_t number) {
  bool is_slow = step_ns > kSlowFactor * typical_ns_;
  typical_ns_ += (std::min(step_ns, kSlowFactor * typical_ns_) - typical_ns_) / kTypicalMemorySteps;
  if (!is_slow) return;
  // The pauses of a busy machine must not use up what is needed for a far slower step.
  if (step_ns > kSlowFactor * slowest_ns_) slow_credit_ns_ = kAfterSlowAllowanceNs;
  slowest_ns_ = std::max(slowest_ns_, step_ns);
  if (slow_credit_ns_ > 0) steps_left_after_slow_ = kStepsAfterSlow;
  // If the slowest steps come at an interval, as checkpoints do, the next one can be caught.
  if (kSlowFactor * step_ns > slowest_ns_) {
    expected_slow_step_ = 2 * (number - 1) - last_slow_step_;
    last_slow_step_ = number - 1;
  }
}

bool OperatorSchedule::wants_step(uint64_t number) {
  if (sampled_steps_left_ == 0 && is_chosen(number, chance() / kStepsPerSample)) {
    sampled_steps_left_ = kStepsPerSample;
  }
  // The slow steps that are foreseen may run up a debt, since they are the ones worth having.
  if (number == expected_slow_step_ && slow_credit_ns_ > -kAfterSlowAllowanceNs) {
    steps_left_after_slow_ = std::max(steps_left_after_slow_, kStepsPerSample);
  }
  if (slow_credit_ns_ <= 0) {
    steps_left_after_slow_ = std::min(steps_left_after_slow_, kStepsPerSample);
  }
  bool is_paid_for = sampled_steps_left_ > 0 || credit_ns_ > 0 || chance() == 1 ||
                     steady_steps_ <= kFirstSteadySteps;
  is_after_slow_ = !is_paid_for && steps_left_after_slow_ > 0;
  sampled_steps_left_ = std::max(sampled_steps_left_ - 1, 0);
  steps_left_after_slow_ = std::max(steps_left_after_slow_ - 1, 0);
  return is_paid_for || is_after_slow_;
}

void OperatorSchedule::pass_time(int64_t now) {
  if (is_stepping_ && now < next_check_) return;
  is_stepping_ = is_after_slow_ = false;
  settle(now);
  int64_t slot = now / kSlotNs, next = slot + 1;
  is_on_ = credit_ns_ > 0 || is_chosen(slot, chance());
  if (is_on_) return;
  while (next < slot + kMostSlotsAhead && !is_chosen(next, chance())) ++next;
  next_check_ = next * kSlotNs;
}

void OperatorSchedule::turn_on(int64_t now) {
  if (is_on_) return;
  settle(now);
  is_on_ = true;
}

}  // namespace tickline
