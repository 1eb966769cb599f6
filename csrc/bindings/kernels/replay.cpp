#include "kernels/replay.h"

#include <algorithm>

#include "bindings/kernels/arrays.h"

namespace tickline::bindings {
namespace {

void require_indices(const Array<int32_t>& indices, py::ssize_t count, int32_t least = 0) {
  auto is_valid = [&](int32_t index) { return index >= least && index < count; };
  if (!std::ranges::all_of(view(indices), is_valid)) throw py::index_error("no such row");
}

py::tuple replay_arrays(Array<int64_t> recorded, Array<int32_t> source, Array<int32_t> target,
                        Array<int64_t> cost, Array<bool> is_binding, Array<int32_t> job_edge,
                        Array<int32_t> job_end, Array<int32_t> job_pool, Array<int32_t> workers,
                        Array<int32_t> profile, Array<int32_t> resource, Array<double> amount,
                        Array<double> capacity) {
  require_same_length(source, target, cost, is_binding);
  require_same_length(job_edge, job_end, job_pool);
  for (const auto& nodes : {source, target, job_end}) require_indices(nodes, recorded.size());
  require_indices(job_edge, source.size());
  require_indices(job_pool, workers.size());
  if (profile.size()) require_same_length(source, profile);
  require_same_length(resource, amount);
  require_indices(profile, resource.size() / Demands::kNeeds, -1);
  require_indices(resource, capacity.size());
  Demands demands{view(profile), view(resource), view(amount), view(capacity)};
  Graph graph{view(recorded), view(source), view(target), view(cost), view(is_binding)};
  Jobs jobs{view(job_edge), view(job_end), view(job_pool), view(workers)};
  Array<int64_t> time(recorded.size());
  Array<int32_t> cause(recorded.size()), edge(recorded.size());
  Schedule schedule{fill(time), fill(cause), fill(edge)};
  Column<int32_t> forced;
  without_gil([&] { forced = replay(graph, jobs, demands, schedule); });
  return py::make_tuple(time, cause, edge, adopt(std::move(forced)));
}

}  // namespace

void bind_replay(py::module_& module) {
  module.def("replay", replay_arrays);
  module.def("walk_back", [](Array<int32_t> cause, int32_t last) {
    auto is_valid = [&](int32_t node) { return node >= -1 && node < cause.size(); };
    if (!is_valid(last) || !std::ranges::all_of(view(cause), is_valid)) {
      throw py::index_error("no such node");
    }
    Column<int32_t> path;
    without_gil([&] { walk_back(view(cause), last, path); });
    return adopt(std::move(path));
  });
}

}  // namespace tickline::bindings
