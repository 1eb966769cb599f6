// How intervals on tracks lie within each other.
#pragma once

#include <cstdint>
#include <span>

namespace tickline {

// Columns of equal length. Except for the two ordering functions, all want timeline order: by
// track, then start, then longer first.
struct Intervals {
  std::span<const int64_t> start, duration;
  std::span<const int32_t> track;
  std::span<const bool> outside;  // rows to pass over; may be empty

  size_t size() const { return start.size(); }
  int64_t end(size_t row) const { return start[row] + duration[row]; }
};

bool in_timeline_order(const Intervals& spans);

// The stable permutation that gives timeline order. Tracks must not be negative.
void timeline_order(const Intervals& spans, std::span<int64_t> order);

// A span's parent is the latest-started one that contains it, or -1. Each instant adds to the self
// time of the latest-started span that is open.
void nest(const Intervals& spans, std::span<int32_t> parent, std::span<int64_t> self);

// The span whose self time holds each given instant, or -1.
void innermost_at(const Intervals& spans, std::span<const int32_t> track,
                  std::span<const int64_t> time, std::span<int32_t> found);

// How much of the given intervals falls in each span's self time.
void charge(const Intervals& spans, std::span<const int32_t> track, std::span<const int64_t> since,
            std::span<const int64_t> until, std::span<int64_t> charged);

// Deals each track's spans into levels, from 0, so that none cross within a level.
void nesting_levels(const Intervals& spans, std::span<int32_t> level);

}  // namespace tickline
