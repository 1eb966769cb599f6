// Lists the moments at which spans start and end on each track, in time order.
#pragma once

#include "kernels/nesting.h"

namespace tickline {

// Instants on the same tracks as some spans, sorted by track and then by time.
struct Points {
  std::span<const int32_t> track;
  std::span<const int64_t> time;
};

// Orders every start, end and point by track and then by time. At equal times, ends come first,
// then points, then starts, except that a span never ends before it has started.
//
// Span `row` starts at id `2 * row` and ends at the next id. The points' ids follow the last of
// those. `owner` gets the span whose self time leads up to each entry, or -1. Both outputs need
// room for two entries for each span that is not outside, and one for each point.
void order_boundaries(const Intervals& spans, const Points& points, std::span<int32_t> id,
                      std::span<int32_t> owner);

}  // namespace tickline
