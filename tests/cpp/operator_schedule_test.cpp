#include "core/operator_schedule.h"

#include <algorithm>
#include <functional>
#include <set>

#include "check.h"
#include "core/training_turns.h"

using namespace tickline;

namespace {

constexpr double kShare = 0.02, kOperatorNs = 500;
constexpr int64_t kMillisecond = 1'000'000;

// Runs a loop whose steps have this many operators, and returns those that were recorded.
std::set<uint64_t> detailed_steps(uint64_t steps, uint64_t operators,
                                  std::function<int64_t(uint64_t)> plain_ns, int64_t now = 0) {
  OperatorSchedule schedule(kShare, kOperatorNs, now);
  schedule.begin_loop(now);
  std::set<uint64_t> detailed;
  for (uint64_t step = 0; step < steps; ++step) {
    schedule.begin_step(now, step);
    now += plain_ns(step);
    if (!schedule.is_on()) continue;
    detailed.insert(step);
    schedule.count_operators(operators);
    now += static_cast<int64_t>(static_cast<double>(operators) * kOperatorNs);
  }
  return detailed;
}

int64_t steady(uint64_t) { return 7 * kMillisecond; }

}  // namespace

TEST(operators_that_fit_the_budget_are_all_recorded) {
  CHECK(detailed_steps(100'000, 250, steady).size() == 100'000);
}

TEST(costly_operators_are_sampled_within_the_budget_and_in_every_phase_of_any_period) {
  std::set<uint64_t> detailed = detailed_steps(200'000, 4000, steady);
  double overhead = static_cast<double>(detailed.size()) * 4000 * kOperatorNs / (200'000 * 7e6);
  CHECK(kShare / 5 < overhead && overhead < kShare / 2);
  std::erase_if(detailed, [](uint64_t step) { return step < 1000; });
  for (uint64_t period = 2; period <= 128; ++period) {
    std::set<uint64_t> phases;
    for (uint64_t step : detailed) phases.insert(step % period);
    CHECK(phases.size() == period);
  }
}

TEST(the_first_steady_steps_are_recorded_whatever_they_cost_and_however_long_the_warm_up) {
  auto warming = [](uint64_t step) { return (step < 10 ? 30'000 : 2000) * kMillisecond; };
  std::set<uint64_t> detailed = detailed_steps(100, 4'000'000, warming);
  for (uint64_t step = 0; step < 20; ++step) CHECK(detailed.contains(step));
  CHECK(detailed.size() < 30);
}

TEST(a_rank_with_more_operators_chooses_among_the_steps_of_the_others) {
  std::set<uint64_t> light = detailed_steps(50'000, 4000, steady);
  std::set<uint64_t> heavy = detailed_steps(50'000, 4400, steady, 123'456'789);
  auto apart = std::ranges::count_if(heavy, [&](uint64_t step) { return !light.contains(step); });
  CHECK(heavy.size() > 500 && apart < 20);
}

TEST(the_steps_after_a_slow_one_are_recorded_and_so_is_one_that_recurs) {
  auto saving = [](uint64_t step) { return (step % 1000 == 777 ? 300 : 7) * kMillisecond; };
  std::set<uint64_t> detailed = detailed_steps(3000, 4000, saving);
  for (uint64_t step = 778; step < 790; ++step) CHECK(detailed.contains(step));
  CHECK(!detailed.contains(777) && detailed.contains(2777));
}

TEST(frequent_slow_steps_do_not_break_the_budget_nor_hide_a_far_slower_one) {
  auto noisy = [](uint64_t step) {
    return (step == 50'003 ? 500 : step % 10 == 0 ? 20 : 7) * kMillisecond;
  };
  std::set<uint64_t> detailed = detailed_steps(100'000, 4000, noisy);
  CHECK(static_cast<double>(detailed.size()) * 4000 * kOperatorNs < kShare / 2 * 100'000 * 8.3e6);
  for (uint64_t step = 50'004; step < 50'014; ++step) CHECK(detailed.contains(step));
}

TEST(without_steps_slots_are_sampled_until_the_operators_fit_again) {
  int64_t now = 0;
  OperatorSchedule schedule(kShare, kOperatorNs, now);
  auto share_recorded = [&](int64_t milliseconds, uint64_t operators_in_each) {
    int64_t recorded = 0;
    for (int64_t passed = 0; passed < milliseconds; ++passed) {
      now += kMillisecond;
      recorded += schedule.is_on();
      if (schedule.is_on()) schedule.count_operators(operators_in_each);
      if (schedule.is_on() || now >= schedule.next_check()) schedule.pass_time(now);
    }
    return static_cast<double>(recorded) / static_cast<double>(milliseconds);
  };
  CHECK(share_recorded(300, 500) == 1);
  double sampled = share_recorded(600'000, 500);
  CHECK(0.015 < sampled && sampled < 0.035);
  share_recorded(10'000, 10);
  CHECK(share_recorded(10'000, 10) == 1);
}

TEST(slots_take_over_when_the_steps_end) {
  OperatorSchedule schedule(kShare, kOperatorNs, 0);
  schedule.begin_loop(0);
  for (int64_t step = 1; step < 100; ++step) schedule.begin_step(step * kMillisecond, step);
  schedule.pass_time(schedule.next_check() - 1);
  CHECK(schedule.is_stepping());
  schedule.pass_time(schedule.next_check());
  CHECK(!schedule.is_stepping());
}

TEST(a_turn_ends_with_its_last_update) {
  // The nodes that are made before each update of a turn.
  using Turn = std::vector<uint64_t>;
  for (const Turn& turn : {Turn{9}, Turn{9, 0, 0}, Turn{9, 5}, Turn{9, 0, 5, 7}}) {
    for (bool has_loader : {false, true}) {
      TrainingTurns turns;
      uint64_t nodes = 100;
      for (int number = 0; number < 20; ++number) {
        if (has_loader) turns.note_fetch();
        for (size_t at = 0; at < turn.size(); ++at) {
          bool ends = turns.ends_with_update(nodes += turn[at]);
          CHECK(number < 4 || ends == (at + 1 == turn.size()));
        }
      }
    }
  }
}
