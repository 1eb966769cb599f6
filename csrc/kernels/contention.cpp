#include "kernels/contention.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tickline {
namespace {

constexpr int kMostRounds = 30;
constexpr double kTolerance = 1e-4;  // of a resource's capacity
constexpr size_t kLockNeed = Demands::kNeeds - 1;
constexpr double kStoppedPace = 1e-9;
constexpr double kLongestNs = 0x1p61;

auto shared_needs(size_t first) { return std::views::iota(first, first + kLockNeed); }

}  // namespace

Contention::Contention(const Demands& demands)
    : demands_(demands),
      spare_(demands.capacity.size()),
      delay_(demands.capacity.size()),
      users_(demands.capacity.size()) {}

void Contention::begin(int32_t edge, int64_t cost, int64_t recorded_end) {
  Work work{edge, demands_.profile[edge] * Demands::kNeeds, recorded_end, static_cast<double>(cost),
            1};
  work_.insert(std::ranges::upper_bound(work_, recorded_end, {}, &Work::recorded_end), work);
  for (size_t need : shared_needs(work.needs)) {
    int32_t resource = demands_.resource[need];
    if (demands_.amount[need] > 0 && users_[resource]++ == 0) in_use_.push_back(resource);
  }
  is_shared_out_ = false;
}

int64_t Contention::next_end() {
  share_out();
  auto time_left = [](const Work& work) { return work.left * work.slowdown; };
  first_done_ = std::ranges::min_element(work_, {}, time_left) - work_.begin();
  double room = kLongestNs - static_cast<double>(std::max<int64_t>(now_, 0));
  return now_ + std::llround(std::clamp(time_left(work_[first_done_]), 0.0, std::max(room, 0.0)));
}

void Contention::advance_to(int64_t time) {
  if (time <= now_) return;
  share_out();
  for (Work& work : work_) work.left -= static_cast<double>(time - now_) / work.slowdown;
  now_ = time;
}

int32_t Contention::end_next() {
  advance_to(next_end());
  Work done = work_[first_done_];
  work_.erase(work_.begin() + static_cast<ptrdiff_t>(first_done_));
  for (size_t need : shared_needs(done.needs)) {
    int32_t resource = demands_.resource[need];
    if (demands_.amount[need] > 0 && --users_[resource] == 0) std::erase(in_use_, resource);
  }
  is_shared_out_ = false;
  return done.edge;
}

// The delays that were last found are the first guess, since little changes from one edge to the
// next.
void Contention::share_out() {
  if (is_shared_out_) return;
  is_shared_out_ = true;
  auto lock_of = [&](const Work& work) { return demands_.resource[work.needs + kLockNeed]; };
  for (const Work& work : work_) spare_[lock_of(work)] = demands_.capacity[lock_of(work)];
  for (Work& work : work_) {
    double wanted = demands_.amount[work.needs + kLockNeed], &spare = spare_[lock_of(work)];
    work.slowdown = wanted > spare ? 1 / std::max(spare / wanted, kStoppedPace) : 1;
    spare = std::max(spare - wanted, 0.0);
    for (size_t need : shared_needs(work.needs))
      work.slowdown += demands_.amount[need] * delay_[demands_.resource[need]];
  }
  for (int round = 0; round < kMostRounds; ++round) {
    double error = 0;
    for (int32_t resource : in_use_) error = std::max(error, adjust_delay(resource));
    if (error < kTolerance) break;
  }
}

// Takes one step of Newton's method, and returns how far off the resource's load was.
double Contention::adjust_delay(int32_t resource) {
  auto amount_of = [&](const Work& work) {
    double amount = 0;
    for (size_t need : shared_needs(work.needs))
      amount += demands_.resource[need] == resource ? demands_.amount[need] : 0;
    return amount;
  };
  double load = 0, slope = 0, capacity = demands_.capacity[resource], &delay = delay_[resource];
  for (const Work& work : work_) {
    double used = amount_of(work) / work.slowdown;
    load += used;
    slope += used * used;
  }
  if (delay == 0 && load <= capacity) return 0;
  // The step is taken on 1 / load, which is linear in the delay if all the work is alike.
  double change = std::max((load - capacity) / slope * load / capacity, -delay);
  delay += change;
  for (Work& work : work_) work.slowdown = std::max(work.slowdown + amount_of(work) * change, 1.0);
  return std::abs(load - capacity) / capacity;
}

}  // namespace tickline
