#include "cuda/record_clock.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace tickline::cuda {
namespace {

// This is at least a second at any counter's rate. A timestamp that far outside the recording must
// come from another clock. A smaller skew is kept, so that the queue analysis can report it.
constexpr int64_t kMaxSkew = int64_t{1} << 32;

// Readings of two clocks that run at the same rate never differ by more than this.
constexpr int64_t kReadingNoise = 1'000;
constexpr size_t kMaxAnchors = 4096;

// Returns the wall clock minus the monotonic clock. NTP slews both alike, so this changes only when
// the wall clock is set or the machine is suspended.
int64_t wall_offset() {
  auto wall = [] { return clock::nanoseconds(CLOCK_REALTIME); };
  clock::Anchor anchor = clock::read_together(clock::monotonic_slow, wall);
  return anchor.nanoseconds - static_cast<int64_t>(anchor.ticks);
}

}  // namespace

clockid_t RecordClock::clock_of(const Cupti& cupti) {
  uint64_t stamp = 0;
  auto before = static_cast<uint64_t>(clock::nanoseconds(CLOCK_MONOTONIC_RAW));
  if (cupti.cuptiGetTimestamp) cupti.cuptiGetTimestamp(&stamp);
  auto after = static_cast<uint64_t>(clock::nanoseconds(CLOCK_MONOTONIC_RAW));
  return before <= stamp && stamp <= after ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
}

RecordClock::RecordClock(clockid_t cupti_clock)
    : cupti_clock_(cupti_clock), wall_offset_(wall_offset()) {
  update();
}

bool RecordClock::update() {
  int64_t step = cupti_clock_ == CLOCK_REALTIME ? wall_offset() - wall_offset_ : 0;
  clock::Anchor wall = clock::anchor(cupti_clock_);
  clock::Anchor cycles = clock::read_together(clock::now, clock::cycles);
  bool is_sure = true;
  if (std::abs(step) > 10 * kReadingNoise) {
    wall_offset_ += step;
    is_sure = wall_.jump(step, wall.nanoseconds);
  }
  if (Ticks shift = clock::read().shift; shift != shift_) {
    cycles_.jump(static_cast<int64_t>(std::exchange(shift_, shift) - shift), cycles.nanoseconds);
  }
  wall_.add(wall);
  cycles_.add(cycles);
  return is_sure;
}

std::optional<Ticks> RecordClock::to_ticks(uint64_t stamp) const {
  if (stamp > INT64_MAX / 2) return std::nullopt;
  std::optional<Ticks> ticks = wall_.to_ticks(stamp);
  return ticks ? ticks : cycles_.to_ticks(stamp);
}

bool RecordClock::is_before_start(uint64_t stamp) const {
  // The two clocks are years apart, so the nearer one is the one that CUPTI is using.
  auto since = [&](const Readings& clock) {
    return static_cast<int64_t>(static_cast<uint64_t>(clock.after_jumps(stamp)) -
                                clock.anchors.front().nanoseconds);
  };
  int64_t on_wall = since(wall_), on_cycles = since(cycles_);
  int64_t elapsed = std::abs(on_wall) <= std::abs(on_cycles) ? on_wall : on_cycles;
  return elapsed < 0;
}

void RecordClock::Readings::add(clock::Anchor anchor) {
  if (!anchors.empty()) {
    int64_t passed = anchor.nanoseconds - anchors.back().nanoseconds;
    if (passed < 10 * kReadingNoise) return;
    // If the two clocks have the same rate, remove the noise so that durations convert exactly.
    Ticks in_step = anchors.back().ticks + passed;
    if (std::abs(static_cast<int64_t>(anchor.ticks - in_step)) <= kReadingNoise) {
      anchor.ticks = in_step;
    }
  }
  anchors.push_back(anchor);
  // Drop the older half, which records seldom need, but keep the first anchor: it marks the start.
  if (anchors.size() > kMaxAnchors) {
    anchors.erase(anchors.begin() + 1, anchors.begin() + kMaxAnchors / 2);
  }
}

bool RecordClock::Readings::jump(int64_t step, int64_t present) {
  // The jump came at some time since the last reading. If it is longer than all that time, as a
  // suspend is, no timestamp can be from either side of it.
  bool is_clear = !anchors.empty() && present - step < anchors.back().nanoseconds + step;
  if (is_clear) {
    jumps.push_back({present - step, step});
  } else {
    jumps.clear();
  }
  for (clock::Anchor& anchor : anchors) anchor.nanoseconds += step;
  return is_clear;
}

int64_t RecordClock::Readings::after_jumps(int64_t stamp) const {
  for (auto [latest_before, step] : jumps) stamp += stamp <= latest_before ? step : 0;
  return stamp;
}

std::optional<Ticks> RecordClock::Readings::to_ticks(int64_t stamp) const {
  stamp = after_jumps(stamp);
  clock::Anchor from = anchors.front(), to = anchors.back();
  if (stamp < from.nanoseconds - kMaxSkew || stamp > to.nanoseconds + kMaxSkew) {
    return std::nullopt;
  }
  if (from.nanoseconds < stamp && stamp <= to.nanoseconds) {
    auto next = std::ranges::lower_bound(anchors, stamp, {}, &clock::Anchor::nanoseconds);
    from = *std::prev(next);
    to = *next;
  }
  double rate = to.nanoseconds == from.nanoseconds
                    ? 1
                    : static_cast<double>(static_cast<int64_t>(to.ticks - from.ticks)) /
                          static_cast<double>(to.nanoseconds - from.nanoseconds);
  return from.ticks + std::llround(static_cast<double>(stamp - from.nanoseconds) * rate);
}

}  // namespace tickline::cuda
