#include "kernels/grouping.h"

#include "bindings/kernels/arrays.h"

namespace tickline::bindings {
namespace {

using Values = Array<int64_t>;
using Ids = Array<int32_t>;

template <class Value,
          void (*kernel)(std::span<const int32_t>, std::span<const Value>, std::span<int64_t>)>
Values per_group(Ids group, Array<Value> values, py::ssize_t groups) {
  require_same_length(group, values);
  Values result(groups);
  without_gil([&] { kernel(view(group), view(values), fill(result)); });
  return result;
}

}  // namespace

void bind_grouping(py::module_& module) {
  module.def("sum_by", per_group<int64_t, sum_by>);
  module.def("sum_by", per_group<int8_t, sum_by>);
  module.def("earliest_by", per_group<int64_t, earliest_by>);

  module.def("last_at_most", [](Values group, Values key, Values query_group, Values query_key) {
    require_same_length(group, key);
    require_same_length(query_group, query_key);
    Values found(query_key.size());
    without_gil([&] {
      last_at_most(view(group), view(key), view(query_group), view(query_key), fill(found));
    });
    return found;
  });

  module.def("sum_up", [](Ids parent, Values own) {
    require_same_length(parent, own);
    Values total = copy_of(own.data(), {own.size()});
    without_gil([&] { sum_up(view(parent), fill(total)); });
    return total;
  });

  module.def("nearest_member", [](Ids parent, Array<bool> is_member) {
    require_same_length(parent, is_member);
    Ids nearest(parent.size());
    without_gil([&] { nearest_member(view(parent), view(is_member), fill(nearest)); });
    return nearest;
  });

  module.def("only_children", [](Ids parent, Ids name) {
    require_same_length(parent, name);
    Column<int64_t> children, tops;
    without_gil([&] { only_children(view(parent), view(name), children, tops); });
    return py::make_tuple(adopt(std::move(children)), adopt(std::move(tops)));
  });
}

}  // namespace tickline::bindings
