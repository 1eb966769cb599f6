// Computes how the spans on each track nest, and their self time.
#pragma once

#include <cstdint>
#include <span>

namespace tickline {

// Spans, as columns of equal length. Apart from the two ordering functions, everything here
// requires timeline order: by track, then by start, then longest first.
struct Intervals {
  std::span<const int64_t> start, duration;
  std::span<const int32_t> track;
  std::span<const bool> outside;  // true for rows to ignore; may be empty

  size_t size() const { return start.size(); }
  int64_t end(size_t row) const { return start[row] + duration[row]; }
};

bool in_timeline_order(const Intervals& spans);

// Computes the stable permutation that sorts the spans into timeline order. Tracks must not be
// negative.
void timeline_order(const Intervals& spans, std::span<int64_t> order);

// Computes parents and self times. A span's parent is the most recently started span that contains
// it, or -1. Each instant counts as self time of the most recently started span that is open then.
void nest(const Intervals& spans, std::span<int32_t> parent, std::span<int64_t> self);

// For each given instant, finds the span whose self time includes it, or -1.
void innermost_at(const Intervals& spans, std::span<const int32_t> track,
                  std::span<const int64_t> time, std::span<int32_t> found);

// For each span, computes how much of its self time overlaps the given intervals.
void charge(const Intervals& spans, std::span<const int32_t> track, std::span<const int64_t> since,
            std::span<const int64_t> until, std::span<int64_t> charged);

// Assigns each track's spans to levels, numbered from 0, so that within a level any two spans
// either nest or do not overlap.
void nesting_levels(const Intervals& spans, std::span<int32_t> level);

}  // namespace tickline
