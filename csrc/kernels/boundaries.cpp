#include "kernels/boundaries.h"

#include <algorithm>
#include <limits>
#include <queue>
#include <utility>
#include <vector>

namespace tickline {
namespace {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
constexpr int32_t kNoTrack = std::numeric_limits<int32_t>::max();

class BoundaryWriter {
 public:
  BoundaryWriter(const Intervals& spans, std::span<int32_t> id, std::span<int32_t> owner)
      : spans_(spans), id_(id), owner_(owner), has_ended_(spans.size()) {}

  void write(size_t id) {
    while (!open_.empty() && has_ended_[open_.back()]) open_.pop_back();
    id_[written_] = static_cast<int32_t>(id);
    owner_[written_++] = open_.empty() ? -1 : open_.back();
  }

  void start(size_t row) {
    write(2 * row);
    open_.push_back(static_cast<int32_t>(row));
    ends_.emplace(-spans_.end(row), row);
  }

  void end_until(int64_t time) {
    for (; !ends_.empty() && -ends_.top().first <= time; ends_.pop()) {
      write(2 * ends_.top().second + 1);
      has_ended_[ends_.top().second] = true;
    }
  }

 private:
  const Intervals& spans_;
  std::span<int32_t> id_, owner_;
  size_t written_ = 0;
  std::vector<bool> has_ended_;
  // By start. A span that crosses a later one stays here, marked as ended, until that has ended.
  std::vector<int32_t> open_;
  // The times are negated, which puts the earliest end on top, and of equal ends the innermost.
  std::priority_queue<std::pair<int64_t, size_t>> ends_;
};

}  // namespace

void order_boundaries(const Intervals& spans, const Points& points, std::span<int32_t> id,
                      std::span<int32_t> owner) {
  BoundaryWriter writer(spans, id, owner);
  int32_t track = kNoTrack;
  for (size_t row = 0, point = 0; row < spans.size() || point < points.time.size();) {
    if (row < spans.size() && spans.outside[row]) {
      ++row;
      continue;
    }
    std::pair next_span(kNoTrack, kNever), next_point(kNoTrack, kNever);
    if (row < spans.size()) next_span = {spans.track[row], spans.start[row]};
    if (point < points.time.size()) next_point = {points.track[point], points.time[point]};
    auto [next_track, time] = std::min(next_span, next_point);
    writer.end_until(std::exchange(track, next_track) == next_track ? time : kNever);
    if (point < points.time.size() && next_point <= next_span) {
      writer.write(2 * spans.size() + point++);
    } else {
      writer.start(row++);
    }
  }
  writer.end_until(kNever);
}

}  // namespace tickline
