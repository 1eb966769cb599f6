#include "kernels/drawing.h"

#include "bindings/kernels/arrays.h"

namespace tickline::bindings {
namespace {

using Times = Array<int64_t>;
using Ids = Array<int32_t>;

// Copies the records into a matrix, with a row for each record and a column for each member.
template <class T, class Record>
Array<T> as_matrix(const Column<Record>& records) {
  std::vector<size_t> shape{records.size(), sizeof(Record) / sizeof(T)};
  return copy_of(reinterpret_cast<const T*>(records.data()), shape);
}

}  // namespace

void bind_drawing(py::module_& module) {
  module.def(
      "pack_boxes",
      [](Times start, Times duration, Ids track, Array<bool> outside, Ids label,
         Array<int64_t> stride, int64_t grain, size_t most_depth, size_t most_boxes) -> py::object {
        require_same_length(start, duration, track, outside, label);
        Intervals spans{view(start), view(duration), view(track), view(outside)};
        BoxLimits limits{grain, most_depth, most_boxes};
        Column<Box> boxes;
        Column<Member> members;
        bool fits = without_gil(
            [&] { return pack_boxes(spans, view(label), view(stride), limits, boxes, members); });
        if (!fits) return py::none();
        return py::make_tuple(as_matrix<int64_t>(boxes), as_matrix<int64_t>(members));
      });

  module.def("number_paths", [](Ids parent, Ids name) {
    require_same_length(parent, name);
    Ids path(parent.size());
    Column<PathLink> links;
    without_gil([&] { number_paths(view(parent), view(name), fill(path), links); });
    return py::make_tuple(path, as_matrix<int32_t>(links));
  });
}

}  // namespace tickline::bindings
