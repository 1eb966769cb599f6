#include "kernels/nesting.h"

#include <algorithm>
#include <limits>

#include "bindings/kernels/arrays.h"
#include "kernels/boundaries.h"

namespace tickline::bindings {
namespace {

using Times = Array<int64_t>;
using Ids = Array<int32_t>;
using Mask = Array<bool>;

Intervals intervals(const Times& start, const Times& duration, const Ids& track) {
  require_same_length(start, duration, track);
  if (start.size() > std::numeric_limits<int32_t>::max()) throw py::value_error("too many spans");
  return {view(start), view(duration), view(track), {}};
}

Intervals intervals(const Times& start, const Times& duration, const Ids& track,
                    const Mask& outside) {
  require_same_length(start, outside);
  Intervals spans = intervals(start, duration, track);
  spans.outside = view(outside);
  return spans;
}

}  // namespace

void bind_nesting(py::module_& module) {
  module.def("timeline_order", [](Times start, Times duration, Ids track) -> py::object {
    Intervals spans = intervals(start, duration, track);
    if (without_gil([&] { return in_timeline_order(spans); })) return py::none();
    if (std::ranges::min(spans.track) < 0) throw py::value_error("a track is negative");
    Times order(start.size());
    without_gil([&] { timeline_order(spans, fill(order)); });
    return order;
  });

  module.def("nest", [](Times start, Times duration, Ids track, Mask outside) {
    Intervals spans = intervals(start, duration, track, outside);
    Ids parent(start.size());
    Times self(start.size());
    without_gil([&] { nest(spans, fill(parent), fill(self)); });
    return py::make_tuple(parent, self);
  });

  module.def("innermost_at",
             [](Times start, Times duration, Ids track, Mask outside, Ids on, Times at) {
               Intervals spans = intervals(start, duration, track, outside);
               require_same_length(on, at);
               Ids found(on.size());
               without_gil([&] { innermost_at(spans, view(on), view(at), fill(found)); });
               return found;
             });

  module.def("charge", [](Times start, Times duration, Ids track, Mask outside, Ids on, Times since,
                          Times until) {
    Intervals spans = intervals(start, duration, track, outside);
    require_same_length(on, since, until);
    Times charged(start.size());
    without_gil([&] { charge(spans, view(on), view(since), view(until), fill(charged)); });
    return charged;
  });

  module.def("order_boundaries",
             [](Times start, Times duration, Ids track, Mask outside, Ids on, Times at) {
               Intervals spans = intervals(start, duration, track, outside);
               require_same_length(on, at);
               if (2 * start.size() + at.size() > std::numeric_limits<int32_t>::max()) {
                 throw py::value_error("too many spans");
               }
               py::ssize_t count = 2 * std::ranges::count(spans.outside, false) + at.size();
               Ids id(count), owner(count);
               Points points{view(on), view(at)};
               without_gil([&] { order_boundaries(spans, points, fill(id), fill(owner)); });
               return py::make_tuple(id, owner);
             });

  module.def("nesting_levels", [](Times start, Times duration, Ids track) {
    Intervals spans = intervals(start, duration, track);
    Ids level(start.size());
    without_gil([&] { nesting_levels(spans, fill(level)); });
    return level;
  });
}

}  // namespace tickline::bindings
