#include "bindings/kernels/arrays.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace tickline::bindings {
namespace {

void sort_by_row(SparseColumn& column) {
  size_t size = column.rows.size();
  if (std::is_sorted(column.rows.data(), column.rows.data() + size)) return;
  WithoutGil unlocked;
  std::vector<std::pair<int64_t, int64_t>> pairs(size);
  for (size_t i = 0; i < size; ++i) pairs[i] = {column.rows[i], column.values[i]};
  std::sort(pairs.begin(), pairs.end());
  for (size_t i = 0; i < size; ++i) std::tie(column.rows[i], column.values[i]) = pairs[i];
}

}  // namespace

py::tuple adopt_events(EventColumns&& events) {
  py::dict extras;
  for (size_t key = 0; key < events.extras.size(); ++key) {
    SparseColumn& column = events.extras[key];
    if (column.rows.size() == 0) continue;
    sort_by_row(column);
    py::array values = static_cast<Extra>(key) == Extra::kValue
                           ? py::array(adopt<int64_t, double>(std::move(column.values)))
                           : py::array(adopt(std::move(column.values)));
    extras[py::int_(key)] = py::make_tuple(adopt(std::move(column.rows)), values);
  }
  return py::make_tuple(adopt(std::move(events.start)), adopt(std::move(events.duration)),
                        adopt(std::move(events.label)), adopt(std::move(events.track)), extras);
}

py::tuple adopt_texts(TextTable&& texts) {
  return py::make_tuple(adopt<char, uint8_t>(std::move(texts.blob)),
                        adopt(std::move(texts.offsets)));
}

}  // namespace tickline::bindings
