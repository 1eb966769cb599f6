// Reduces spans to what a page can draw.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/column.h"
#include "kernels/nesting.h"

namespace tickline {

// One span, or a run of short neighbours under the label of the longest.
struct Box {
  int64_t track, depth, start, end, label, count;
};

struct BoxLimits {
  int64_t grain;  // spans shorter than this are merged, into runs of about this length
  size_t depth, boxes;
};

// Puts each span at the least depth of its track that is free, which for spans that nest is their
// depth in the tree. Deeper spans than the limit are left out. False if the boxes are too many.
bool pack_boxes(const Intervals& spans, std::span<const int32_t> label, BoxLimits limits,
                Column<Box>& boxes);

struct PathLink {
  int32_t parent, name;
};

// Numbers the distinct chains of names from a root down to a span. A span with a negative name
// takes its parent's path, or -1. Parents precede their children, here and in `links`.
void number_paths(std::span<const int32_t> parent, std::span<const int32_t> name,
                  std::span<int32_t> path, Column<PathLink>& links);

}  // namespace tickline
