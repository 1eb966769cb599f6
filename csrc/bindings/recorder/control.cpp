// Starting and stopping. These keep the GIL: none waits for longer than a block takes to map.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "bindings/recorder/python_thread.h"
#include "capture/capture.h"
#include "core/c_api.h"
#include "core/recorder.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

std::shared_ptr<Recording> start(uint64_t max_bytes, bool overwrite, bool thread_time,
                                 py::bytes folder, py::bytes children_folder,
                                 std::string settings) try {
  return recorder::start(
      {{max_bytes, overwrite, thread_time}, folder, children_folder, std::move(settings)});
} catch (const recorder::AlreadyRecording&) {
  return nullptr;
} catch (const std::system_error& error) {
  errno = error.code().value();
  PyErr_SetFromErrno(PyExc_OSError);
  throw py::error_already_set();
}

template <auto take>
std::shared_ptr<Capture> capture_of(Recording& recording) {
  std::optional<Contents> contents = take(recording);
  return contents ? std::make_shared<Capture>(std::move(*contents)) : nullptr;
}

}  // namespace

void bind_control(py::module_& module) {
  py::class_<Tally>(module, "Tally")
      .def_property_readonly("joined", [](const Tally& tally) { return tally.joined.load(); })
      .def_property_readonly("made_way", [](const Tally& tally) { return tally.made_way.load(); })
      .def_property_readonly("refused", [](const Tally& tally) { return tally.refused.load(); })
      .def_property_readonly("cause", [](const Tally& tally) { return tally.cause.load(); })
      .def("count_made_way", [](Tally& tally) { ++tally.made_way; });
  py::class_<Recording, std::shared_ptr<Recording>>(module, "Recording")
      .def_property_readonly("run", &Recording::run)
      .def_property_readonly("path", [](const Recording& own) { return py::bytes(own.path()); })
      .def("descriptor", &Recording::descriptor)
      .def("children", recorder::children_of, py::return_value_policy::reference)
      .def("add_fact", &Recording::add_fact)
      .def("name_live_threads", &Recording::name_live_threads)
      .def("set_paused", recorder::set_paused)
      .def("snapshot", capture_of<recorder::snapshot>)
      .def("stop", capture_of<recorder::stop>);
  module.attr("SMALLEST_BUDGET") = Recording::kSmallestBudget;
  module.def("start", start);
  module.def("active", recorder::active);
  module.def("give_record_ids", recorder::give_record_ids);
  module.def("uses_cycle_counter", [] { return clock::best_source() == clock::Source::kCycles; });

  py::class_<tickline_async_span>(module, "OpenScope").def("close", [](tickline_async_span span) {
    c_api::kTable.end_async(span);
  });
  module.def("open_scope", [](std::string_view name) {
    ThreadLog* log = python_log();
    return log ? c_api::begin_by_id(*log, log->name(Kind::kScope, name)) : tickline_async_span{};
  });

  module.def("ticks", clock::now);
  module.def("skip_since", [](Ticks start) {
    if (ThreadLog* log = recorder::thread_log())
      log->recording().skip(log->thread(), start, clock::now());
  });

  module.def("family_address", recorder::family_address);
  module.def("join_family", recorder::join_family);
  module.def("followed_settings", recorder::followed_settings);
  module.def("resume_after_fork", recorder::resume_after_fork);
}

}  // namespace tickline::bindings
