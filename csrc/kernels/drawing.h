// Reduces spans to the boxes and call paths that the HTML report draws.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/column.h"
#include "kernels/nesting.h"

namespace tickline {

// One span, or several short adjacent spans merged under the label of the longest.
struct Box {
  int64_t track, depth, start, end, label, count;
};

// Says that a box holds a span with this label, whatever label the box itself has.
struct Member {
  int64_t box, label;
};

struct BoxLimits {
  int64_t grain;  // spans shorter than this are merged, into runs of about this length
  size_t depth, boxes;
};

// Places each span at the lowest free depth of its track. For nested spans, that is their depth in
// the tree. Spans deeper than the limit are left out. Returns false if there are too many boxes.
// Of the spans with label L, the first and then every `stride[L]`th are listed in `members`. A
// stride of 0 lists none.
bool pack_boxes(const Intervals& spans, std::span<const int32_t> label,
                std::span<const int64_t> stride, BoxLimits limits, Column<Box>& boxes,
                Column<Member>& members);

struct PathLink {
  int32_t parent, name;
};

// Assigns an id to each distinct path of names from a root down to a span. A span with a negative
// name gets its parent's path, or -1 if it has no parent. Parents precede their children, both in
// the input and in `links`.
void number_paths(std::span<const int32_t> parent, std::span<const int32_t> name,
                  std::span<int32_t> path, Column<PathLink>& links);

}  // namespace tickline
