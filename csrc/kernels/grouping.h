// Exact sums over groups and trees. NumPy's bincount adds in doubles, which drop nanoseconds.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/column.h"

namespace tickline {

// Rows whose group has no place in the output, such as -1, are left out.
void sum_by(std::span<const int32_t> group, std::span<const int64_t> values,
            std::span<int64_t> sums);
// A column of counts is mostly ones, and as bytes takes an eighth of the memory.
void sum_by(std::span<const int32_t> group, std::span<const int8_t> values,
            std::span<int64_t> sums);

// The row of each group that starts first, or -1.
void earliest_by(std::span<const int32_t> group, std::span<const int64_t> start,
                 std::span<int64_t> earliest);

// Adds each value to all its ancestors' values. A parent precedes its children.
void sum_up(std::span<const int32_t> parent, std::span<int64_t> values);

// Finds each only child that has its parent's name, and the topmost span of its chain. A negative
// name equals no other.
void only_children(std::span<const int32_t> parent, std::span<const int32_t> name,
                   Column<int64_t>& children, Column<int64_t>& tops);

// For each span, itself if it is a member, or else its nearest ancestor that is, or -1.
void nearest_member(std::span<const int32_t> parent, std::span<const bool> is_member,
                    std::span<int32_t> nearest);

}  // namespace tickline
