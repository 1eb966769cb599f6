#include "cuda/record_clock.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace tickline::cuda {
namespace {

// A second or more, at any counter's rate. A time that far outside the recording is on another
// clock; a smaller skew is kept, for the queue analysis to report.
constexpr int64_t kMostSkew = int64_t{1} << 32;

// Two clocks that keep pace with each other never read further apart than this.
constexpr int64_t kReadingNoise = 1'000;
constexpr size_t kMostAnchors = 4096;

// It changes only when the wall clock is set, since NTP slews both clocks alike.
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

RecordClock::RecordClock(clockid_t theirs) : theirs_(theirs), wall_offset_(wall_offset()) {
  update();
}

bool RecordClock::update() {
  int64_t step = theirs_ == CLOCK_REALTIME ? wall_offset() - wall_offset_ : 0;
  bool was_set = std::abs(step) > 10 * kReadingNoise;
  if (was_set) {
    wall_offset_ += step;
    for (clock::Anchor& anchor : wall_.anchors) anchor.nanoseconds += step;
  }
  wall_.add(clock::anchor(theirs_));
  cycles_.add(clock::read_together(clock::now, clock::cycles));
  return !was_set;
}

std::optional<Ticks> RecordClock::to_ticks(uint64_t stamp) const {
  if (stamp > INT64_MAX / 2) return std::nullopt;
  std::optional<Ticks> ticks = wall_.to_ticks(stamp);
  return ticks ? ticks : cycles_.to_ticks(stamp);
}

bool RecordClock::is_before_start(uint64_t stamp) const {
  // The nearer clock is the one in use: they are years apart.
  auto since = [&](const Readings& clock) {
    return static_cast<int64_t>(stamp - clock.anchors.front().nanoseconds);
  };
  return (std::abs(since(wall_)) <= std::abs(since(cycles_)) ? since(wall_) : since(cycles_)) < 0;
}

void RecordClock::Readings::add(clock::Anchor anchor) {
  if (!anchors.empty()) {
    int64_t passed = anchor.nanoseconds - anchors.back().nanoseconds;
    if (passed < 10 * kReadingNoise) return;
    // Where the two clocks have the same rate, durations then come through unchanged.
    Ticks in_step = anchors.back().ticks + passed;
    if (std::abs(static_cast<int64_t>(anchor.ticks - in_step)) <= kReadingNoise) {
      anchor.ticks = in_step;
    }
  }
  anchors.push_back(anchor);
  // The first stays, as it marks the start. Records seldom come from as far back as the others.
  if (anchors.size() > kMostAnchors) {
    anchors.erase(anchors.begin() + 1, anchors.begin() + kMostAnchors / 2);
  }
}

std::optional<Ticks> RecordClock::Readings::to_ticks(int64_t stamp) const {
  clock::Anchor from = anchors.front(), to = anchors.back();
  if (stamp < from.nanoseconds - kMostSkew || stamp > to.nanoseconds + kMostSkew) {
    return std::nullopt;
  }
  if (from.nanoseconds < stamp && stamp <= to.nanoseconds) {
    auto next = std::ranges::lower_bound(anchors, stamp, {}, &clock::Anchor::nanoseconds);
    from = next[-1], to = *next;
  }
  double rate = to.nanoseconds == from.nanoseconds
                    ? 1
                    : static_cast<double>(static_cast<int64_t>(to.ticks - from.ticks)) /
                          static_cast<double>(to.nanoseconds - from.nanoseconds);
  return from.ticks + std::llround(static_cast<double>(stamp - from.nanoseconds) * rate);
}

}  // namespace tickline::cuda
