#include "kernels/grouping.h"

#include <algorithm>
#include <vector>

namespace tickline {
namespace {

bool within(int32_t index, size_t size) { return static_cast<uint32_t>(index) < size; }

// Adds with wrap-around. A malformed file can make a sum overflow, which is undefined for signed
// integers.
void add(int64_t& sum, int64_t value) { __builtin_add_overflow(sum, value, &sum); }

template <class Value>
void add_by(std::span<const int32_t> group, std::span<const Value> values,
            std::span<int64_t> sums) {
  std::fill(sums.begin(), sums.end(), 0);
  for (size_t row = 0; row < group.size(); ++row) {
    if (within(group[row], sums.size())) add(sums[group[row]], values[row]);
  }
}

}  // namespace

void sum_by(std::span<const int32_t> group, std::span<const int64_t> values,
            std::span<int64_t> sums) {
  add_by(group, values, sums);
}

void sum_by(std::span<const int32_t> group, std::span<const int8_t> values,
            std::span<int64_t> sums) {
  add_by(group, values, sums);
}

void earliest_by(std::span<const int32_t> group, std::span<const int64_t> start,
                 std::span<int64_t> earliest) {
  std::fill(earliest.begin(), earliest.end(), -1);
  for (size_t row = 0; row < group.size(); ++row) {
    if (!within(group[row], earliest.size())) continue;
    int64_t& best = earliest[group[row]];
    if (best < 0 || start[row] < start[best]) [[unlikely]] {
      best = static_cast<int64_t>(row);
    }
  }
}

void last_at_most(std::span<const int64_t> group, std::span<const int64_t> key,
                  std::span<const int64_t> query_group, std::span<const int64_t> query_key,
                  std::span<int64_t> found) {
  for (size_t query = 0; query < found.size(); ++query) {
    auto [first, last] = std::ranges::equal_range(group, query_group[query]);
    auto keys = key.subspan(first - group.begin(), last - first);
    auto count = std::ranges::upper_bound(keys, query_key[query]) - keys.begin();
    found[query] = count ? first - group.begin() + count - 1 : -1;
  }
}

void sum_up(std::span<const int32_t> parent, std::span<int64_t> values) {
  for (size_t row = parent.size(); row-- > 0;) {
    if (within(parent[row], row)) add(values[parent[row]], values[row]);
  }
}

void nearest_member(std::span<const int32_t> parent, std::span<const bool> is_member,
                    std::span<int32_t> nearest) {
  for (size_t row = 0; row < parent.size(); ++row) {
    int32_t above = within(parent[row], row) ? nearest[parent[row]] : -1;
    nearest[row] = is_member[row] ? static_cast<int32_t>(row) : above;
  }
}

void only_children(std::span<const int32_t> parent, std::span<const int32_t> name,
                   Column<int64_t>& children, Column<int64_t>& tops) {
  std::vector<uint8_t> child_count(parent.size());  // stops at 2
  for (size_t row = 0; row < parent.size(); ++row) {
    if (within(parent[row], row) && child_count[parent[row]] < 2) ++child_count[parent[row]];
  }
  for (size_t row = 0; row < parent.size(); ++row) {
    int32_t above = parent[row];
    if (!within(above, row) || name[row] < 0 || name[row] != name[above]) continue;
    if (child_count[above] != 1) continue;
    const int64_t* first = children.data();
    const int64_t* last = first + children.size();
    const int64_t* chained = std::lower_bound(first, last, above);
    tops.push_back(chained != last && *chained == above ? tops[chained - first] : above);
    children.push_back(static_cast<int64_t>(row));
  }
}

}  // namespace tickline
