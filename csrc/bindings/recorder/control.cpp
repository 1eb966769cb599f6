// Binds the functions that start, stop and pause a recording. They keep the GIL, because none of
// them blocks for longer than it takes to map a block.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "bindings/gil.h"
#include "bindings/recorder/python_thread.h"
#include "bindings/recorder/quiet_thread.h"
#include "capture/capture.h"
#include "core/c_api.h"
#include "core/operator_budget.h"
#include "core/recorder.h"
#include "keep/slow_keeper.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

[[noreturn]] void raise_os_error(const std::system_error& error) {
  errno = error.code().value();
  PyErr_SetFromErrno(PyExc_OSError);
  throw py::error_already_set();
}

std::shared_ptr<Recording> start(uint64_t max_bytes, bool overwrite, bool thread_time,
                                 uint64_t max_run_bytes, uint64_t sample_bytes, py::bytes folder,
                                 py::bytes children_folder, std::string settings,
                                 bool records_children) try {
  return recorder::start({{max_bytes, overwrite, thread_time, max_run_bytes, sample_bytes},
                          folder,
                          children_folder,
                          std::move(settings),
                          records_children});
} catch (const recorder::AlreadyRecording&) {
  return nullptr;
} catch (const std::system_error& error) {
  raise_os_error(error);
}

void keep_slow(py::bytes folder, int64_t threshold_ns, uint64_t max_bytes) try {
  slow_keeper::start({folder, threshold_ns, max_bytes});
} catch (const std::system_error& error) {
  raise_os_error(error);
}

template <auto take>
std::shared_ptr<Capture> capture_of(Recording& recording) {
  std::optional<Contents> contents = take(recording);
  return contents ? std::make_shared<Capture>(std::move(*contents)) : nullptr;
}

}  // namespace

void bind_control(py::module_& module) {
  py::class_<ChildCounts>(module, "Tally")
      .def_property_readonly("joined",
                             [](const ChildCounts& counts) { return counts.joined.load(); })
      .def_property_readonly("removed",
                             [](const ChildCounts& counts) { return counts.evicted.load(); })
      .def_property_readonly("refused",
                             [](const ChildCounts& counts) { return counts.refused.load(); })
      .def_property_readonly("cause", [](const ChildCounts& counts) { return counts.cause.load(); })
      .def("count_removed", [](ChildCounts& counts) { ++counts.evicted; })
      .def("count_bytes", [](ChildCounts& counts, int64_t change) { counts.bytes += change; });
  py::class_<Recording, std::shared_ptr<Recording>>(module, "Recording")
      .def_property_readonly("run", &Recording::run)
      .def_property_readonly("path", [](const Recording& own) { return py::bytes(own.path()); })
      .def("descriptor", &Recording::descriptor)
      .def("children", recorder::child_counts, py::return_value_policy::reference)
      .def("add_fact", &Recording::add_fact)
      .def("name_live_threads", &Recording::name_live_threads)
      .def("set_paused", recorder::set_paused)
      .def("snapshot", capture_of<recorder::snapshot>)
      .def("stop", capture_of<recorder::stop>);
  module.attr("SMALLEST_BUDGET") = Recording::kSmallestBudget;
  module.def("start", start);
  module.def("active", recorder::active);
  module.def("keep_slow", keep_slow);
  module.def("stop_keeping_slow", slow_keeper::stop, py::call_guard<WithoutGil>());
  module.def("give_record_ids", [](bool wanted) {
    recorder::give_record_ids(wanted);
    if (wanted) operator_budget::turn_on();
  });
  module.def("start_operator_budget", [](double share, double operator_ns, uintptr_t switcher) {
    operator_budget::start(share, operator_ns, reinterpret_cast<void (*)(int)>(switcher));
  });
  module.def("stop_operator_budget", operator_budget::stop);
  module.def("flush_operator_budget", operator_budget::flush);
  module.def("uses_cycle_counter", [] { return clock::best_source() == clock::Source::kCycles; });

  py::class_<tickline_async_span>(module, "OpenScope").def("close", [](tickline_async_span span) {
    c_api::kTable.end_async(span);
  });
  module.def("open_scope", [](std::string_view name) {
    ThreadLog* log = python_log();
    return log ? c_api::begin_by_id(*log, log->name(Kind::kScope, name)) : tickline_async_span{};
  });
  module.def("note_step", [](Ticks before) {
    operator_budget::note_step_sign(TICKLINE_SIGN_MARK, before, 0, 0);
  });

  module.def("start_quiet_thread", start_quiet_thread);
  module.def("ticks", clock::now);
  module.def("skip_since", [](Ticks start) {
    if (ThreadLog* log = recorder::thread_log()) {
      log->recording().skip(log->thread(), start, clock::now());
    }
  });

  module.def("process_tree_address", recorder::process_tree_address);
  module.def("join_process_tree", recorder::join_process_tree);
  module.def("followed_settings", recorder::followed_settings);
  module.def("resume_after_fork", recorder::resume_after_fork);
}

}  // namespace tickline::bindings
