// Exact sums over groups and trees. NumPy's bincount adds in doubles, which would lose nanoseconds.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/column.h"

namespace tickline {

// Sums the values of each group. Rows whose group is out of range, such as -1, are left out.
void sum_by(std::span<const int32_t> group, std::span<const int64_t> values,
            std::span<int64_t> sums);
// The same for counts. They are mostly ones, and storing them as bytes takes an eighth of the
// memory.
void sum_by(std::span<const int32_t> group, std::span<const int8_t> values,
            std::span<int64_t> sums);

// Finds the row that starts first in each group, or -1 for an empty group.
void earliest_by(std::span<const int32_t> group, std::span<const int64_t> start,
                 std::span<int64_t> earliest);

// For each query, finds the last row of its group whose key is at most the query's, or -1. The rows
// are sorted by group and then by key.
void last_at_most(std::span<const int64_t> group, std::span<const int64_t> key,
                  std::span<const int64_t> query_group, std::span<const int64_t> query_key,
                  std::span<int64_t> found);

// Adds each value to all its ancestors' values. A parent precedes its children.
void sum_up(std::span<const int32_t> parent, std::span<int64_t> values);

// Finds each span that is an only child and has the same name as its parent. `tops` gets the
// outermost span in each such chain. A negative name matches nothing.
void only_children(std::span<const int32_t> parent, std::span<const int32_t> name,
                   Column<int64_t>& children, Column<int64_t>& tops);

// For each span, finds the span itself if it is a member, or else its nearest ancestor that is one,
// or else -1.
void nearest_member(std::span<const int32_t> parent, std::span<const bool> is_member,
                    std::span<int32_t> nearest);

}  // namespace tickline
