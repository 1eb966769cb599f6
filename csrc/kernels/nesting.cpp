#include "kernels/nesting.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>
#include <utility>
#include <vector>

namespace tickline {
namespace {

constexpr int64_t kForever = std::numeric_limits<int64_t>::max();

// Sweeps each track in time order. It calls own(row, from, to) for each interval of a span's self
// time. When a span starts, it calls enter(row, enclosing), where `enclosing` is the most recently
// started span that is still open, or -1.
template <class Enter, class Own>
void sweep(const Intervals& spans, Enter enter, Own own) {
  struct Open {
    int64_t end;
    int32_t row;
  };
  std::vector<Open> open;
  int64_t now = 0;
  auto advance = [&](int64_t until) {
    while (!open.empty()) {
      auto [end, row] = open.back();
      int64_t stop = std::min(end, until);
      if (stop > now) {
        own(row, now, stop);
        now = stop;
      }
      if (end > until) break;
      open.pop_back();
    }
    now = until;
  };

  int32_t track = -1;
  for (size_t row = 0; row < spans.size(); ++row) {
    if (!spans.outside.empty() && spans.outside[row]) continue;
    if (spans.track[row] != track) {
      advance(kForever);
      track = spans.track[row];
    }
    advance(spans.start[row]);
    enter(row, open.empty() ? -1 : open.back().row);
    open.emplace_back() = {spans.end(row), static_cast<int32_t>(row)};
  }
  advance(kForever);
}

struct Window {
  int32_t track;
  int64_t since, until;
  size_t index;
};

// Calls visit(window, row, time) for each interval of self time that overlaps a window. There are
// far fewer windows than spans, so the windows are sorted and merged into the sweep, and the
// intervals are never stored.
template <class Visit>
void sweep_windows(const Intervals& spans, std::vector<Window> windows, Visit visit) {
  auto by_start = [](const Window& window) { return std::pair(window.track, window.since); };
  if (!std::ranges::is_sorted(windows, {}, by_start)) std::ranges::sort(windows, {}, by_start);
  auto next = windows.begin();
  std::vector<Window> open;
  auto own = [&](int32_t row, int64_t from, int64_t to) {
    int32_t track = spans.track[row];
    for (; next != windows.end() && by_start(*next) < std::pair(track, to); ++next) {
      open.push_back(*next);
    }
    std::erase_if(open, [&](const Window& w) { return w.track != track || w.until <= from; });
    for (const Window& window : open) {
      visit(window.index, row, std::min(to, window.until) - std::max(from, window.since));
    }
  };
  sweep(spans, [](size_t, int32_t) {}, own);
}

bool starts_before(const Intervals& spans, size_t a, size_t b) {
  if (spans.start[a] != spans.start[b]) return spans.start[a] < spans.start[b];
  return spans.duration[a] > spans.duration[b];
}

// Assigns one track's spans to levels. A span goes to the first level in which it nests properly.
// Real traces need only a few levels. Beyond kNestedLevels, a level holds only spans that do not
// overlap at all, which keeps the search logarithmic.
class Levels {
 public:
  int32_t place(int64_t start, int64_t end) {
    for (size_t level = 0; level < kNestedLevels; ++level) {
      std::vector<int64_t>& ends = nested_[level];
      while (!ends.empty() && ends.back() <= start) ends.pop_back();
      if (ends.empty() || ends.back() >= end) {
        ends.push_back(end);
        return static_cast<int32_t>(level);
      }
    }
    auto level = static_cast<int32_t>(kNestedLevels + flat_.size());
    if (!flat_.empty() && flat_.top().first <= start) {
      level = flat_.top().second;
      flat_.pop();
    }
    flat_.emplace(end, level);
    return level;
  }

 private:
  static constexpr size_t kNestedLevels = 16;
  using FreeAt = std::pair<int64_t, int32_t>;

  std::vector<int64_t> nested_[kNestedLevels];
  std::priority_queue<FreeAt, std::vector<FreeAt>, std::greater<>> flat_;
};

}  // namespace

bool in_timeline_order(const Intervals& spans) {
  for (size_t row = 1; row < spans.size(); ++row) {
    int32_t track = spans.track[row], previous = spans.track[row - 1];
    if (track < previous || (track == previous && starts_before(spans, row, row - 1))) return false;
  }
  return true;
}

void timeline_order(const Intervals& spans, std::span<int64_t> order) {
  if (order.empty()) return;
  std::vector<size_t> next(*std::max_element(spans.track.begin(), spans.track.end()) + size_t{2});
  for (int32_t track : spans.track) ++next[track + size_t{1}];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (size_t row = 0; row < spans.size(); ++row) {
    order[next[spans.track[row]]++] = static_cast<int64_t>(row);
  }

  auto before = [&](int64_t a, int64_t b) { return starts_before(spans, a, b); };
  auto first = order.begin();
  for (size_t end : next) {
    auto last = order.begin() + end;
    if (!std::is_sorted(first, last, before)) std::stable_sort(first, last, before);
    first = last;
  }
}

void nest(const Intervals& spans, std::span<int32_t> parent, std::span<int64_t> self) {
  std::fill(parent.begin(), parent.end(), -1);
  std::fill(self.begin(), self.end(), 0);
  sweep(
      spans,
      [&](size_t row, int32_t above) {
        // If this span outlasts `above`, any earlier span that contains it also contains `above`.
        // It is therefore enough to search the ancestors of `above`.
        while (above >= 0 && spans.end(above) < spans.end(row)) above = parent[above];
        parent[row] = above;
      },
      [&](int32_t row, int64_t from, int64_t to) { self[row] += to - from; });
}

void innermost_at(const Intervals& spans, std::span<const int32_t> track,
                  std::span<const int64_t> time, std::span<int32_t> found) {
  std::fill(found.begin(), found.end(), -1);
  std::vector<Window> windows(found.size());
  for (size_t i = 0; i < found.size(); ++i) windows[i] = {track[i], time[i], time[i] + 1, i};
  sweep_windows(spans, std::move(windows), [&](size_t i, int32_t row, int64_t) { found[i] = row; });
}

void charge(const Intervals& spans, std::span<const int32_t> track, std::span<const int64_t> since,
            std::span<const int64_t> until, std::span<int64_t> charged) {
  std::fill(charged.begin(), charged.end(), 0);
  std::vector<Window> windows;
  for (size_t i = 0; i < track.size(); ++i) {
    if (since[i] < until[i]) windows.push_back({track[i], since[i], until[i], i});
  }
  sweep_windows(spans, std::move(windows),
                [&](size_t, int32_t row, int64_t time) { charged[row] += time; });
}

void nesting_levels(const Intervals& spans, std::span<int32_t> level) {
  Levels levels;
  for (size_t row = 0; row < spans.size(); ++row) {
    if (row > 0 && spans.track[row] != spans.track[row - 1]) levels = {};
    level[row] = levels.place(spans.start[row], spans.end(row));
  }
}

}  // namespace tickline
