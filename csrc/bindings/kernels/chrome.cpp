// Binds the scanner of Chrome trace JSON.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/kernels/arrays.h"
#include "kernels/chrome_scanner.h"

namespace tickline::bindings {
namespace {

using namespace chrome;
using namespace py::literals;

void bind_rule_types(py::module_& module) {
  py::native_enum<Shape>(module, "Shape", "enum.IntEnum")
      .value("SLICE", Shape::kSlice)
      .value("INSTANT", Shape::kInstant)
      .value("COUNTER", Shape::kCounter)
      .value("FLOW", Shape::kFlow)
      .value("OTHER", Shape::kOther)
      .finalize();
  py::native_enum<Table>(module, "Table", "enum.IntEnum")
      .value("SPANS", Table::kSpans)
      .value("OVERLAYS", Table::kOverlays)
      .value("MARKS", Table::kMarks)
      .value("NONE", Table::kNone)
      .finalize();
  py::native_enum<Arg>(module, "Arg", "enum.IntEnum")
      .value("CORRELATION", Arg::kCorrelation)
      .value("EXTERNAL_ID", Arg::kExternalId)
      .value("SEQUENCE", Arg::kSequence)
      .value("DEVICE", Arg::kDevice)
      .value("STREAM", Arg::kStream)
      .value("BYTES", Arg::kBytes)
      .value("SIZE", Arg::kSize)
      .value("DIRECTION", Arg::kDirection)
      .value("BANDWIDTH", Arg::kBandwidth)
      .value("QUEUE", Arg::kQueue)
      .value("VALUE", Arg::kValue)
      .value("ALLOCATED", Arg::kAllocated)
      .value("DEVICE_ID", Arg::kDeviceId)
      .value("ADDRESS", Arg::kAddress)
      .value("TOTAL_ALLOCATED", Arg::kTotalAllocated)
      .value("EVENT_INDEX", Arg::kEventIndex)
      .value("LINK", Arg::kLink)
      .value("COPY_DETAILS", Arg::kCopyDetails)
      .value("CLIPPED", Arg::kClipped)
      .value("ASYNC", Arg::kAsync)
      .value("RESUMED", Arg::kResumed)
      .finalize();
  py::class_<Rule>(module, "Rule")
      .def(py::init<Shape, std::optional<std::string>, std::optional<std::string>, uint8_t, Table,
                    uint32_t>())
      .def_readonly("kind", &Rule::kind);
  module.attr("MAX_JSON_DEPTH") = json::kMaxDepth;
  module.attr("LATEST_TIME") = kLatestTime;
}

// Runs `work` without the GIL. Returns None, or the tuple that _kernels.pyi calls `ScanError`.
template <class Work>
py::object run_scan(Work work) {
  try {
    without_gil(work);
    return py::none();
  } catch (const ScanError& error) {
    constexpr const char* kCauses[] = {"syntax", "too_deep", "too_long", "execution_trace"};
    return py::make_tuple(kCauses[static_cast<int>(error.cause)], error.offset, error.expected);
  }
}

py::dict counts(const Scanner& scanner) {
  const Skipped& skipped = scanner.tables.skipped;
  const json::Repairs& repairs = scanner.repairs;
  return py::dict("no_phase"_a = skipped.no_phase, "bad_time"_a = skipped.bad_time,
                  "bad_duration"_a = skipped.bad_duration, "unmatched_end"_a = skipped.unopened,
                  "unmatched_begin"_a = skipped.unclosed, "bad_counter"_a = skipped.bad_counter,
                  "bad_args"_a = skipped.bad_args, "other_phase"_a = skipped.other_phase,
                  "non_finite"_a = repairs.non_finite, "bad_encoding"_a = repairs.bad_encoding,
                  "bad_escape"_a = repairs.bad_escapes,
                  "trailing_comma"_a = repairs.trailing_commas);
}

py::dict take_tables(Scanner& scanner) {
  Tables tables = std::exchange(scanner.tables, Tables({}, false));
  auto keys = [](TextTable& table) { return adopt<char, uint8_t>(std::move(table.blob)); };
  py::list events;
  for (EventColumns& table : tables.events) events.append(adopt_events(std::move(table)));
  return py::dict("events"_a = events, "texts"_a = adopt_texts(std::move(tables.texts)),
                  "args"_a = adopt_texts(std::move(tables.args)),
                  "namings"_a = adopt_texts(std::move(tables.metadata_events)),
                  "labels"_a = keys(tables.labels), "tracks"_a = keys(tables.tracks),
                  "label_rules"_a = adopt(std::move(tables.label_rules)));
}

}  // namespace

void bind_chrome(py::module_& module) {
  bind_rule_types(module);
  py::class_<Scanner>(module, "Scanner")
      .def(py::init<std::vector<Rule>, bool, size_t>())
      .def("feed",
           [](Scanner& scanner, const py::bytes& piece) {
             std::string_view text = piece;
             return run_scan([&] { scanner.feed(text); });
           })
      .def("finish", [](Scanner& scanner) { return run_scan([&] { scanner.finish(); }); })
      .def("counts", counts)
      .def("take_tables", take_tables)
      .def_readonly("metadata", &Scanner::metadata)
      .def_readonly("is_bare_array", &Scanner::is_bare_array)
      .def_readonly("has_events", &Scanner::has_events)
      .def_property_readonly("with_phase", [](const Scanner& s) { return s.tables.with_phase; })
      .def_property_readonly("ends_with_empty_entry",
                             [](const Scanner& s) { return s.tables.ends_with_empty_entry; })
      .def_property_readonly("has_started", &Scanner::has_started)
      .def_property_readonly("is_complete", &Scanner::is_complete)
      .def_property_readonly("ends_within_value", &Scanner::ends_within_value);
}

}  // namespace tickline::bindings
