// Binds Capture and Decoder, which read a recording back into columns.
#include <pybind11/stl.h>

#include "bindings/kernels/arrays.h"
#include "capture/decoder.h"
#include "capture/lost_stretches.h"

namespace tickline::bindings {
namespace {

// Replaces invalid UTF-8, which can come from a damaged file or from a name given by an extension.
py::str decode_with_replacement(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (!decoded) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(decoded);
}

template <auto member>
auto header_field(const Capture& capture) {
  return capture.header().*member;
}

py::list facts_of(const Capture& capture) {
  py::list facts;
  for (const std::string& fact : without_gil([&] { return Catalog(capture).facts; })) {
    facts.append(decode_with_replacement(fact));
  }
  return facts;
}

template <class Decode>
py::tuple adopt_slice(Decode decode) {
  Slice slice = without_gil(decode);
  return py::make_tuple(adopt_events(std::move(slice.spans)), adopt_events(std::move(slice.marks)),
                        adopt_events(std::move(slice.overlays)),
                        adopt_texts(std::move(slice.args)));
}

py::list lost_stretches_of(const Capture& capture) {
  py::list stretches;
  for (auto [tid, start, end] : without_gil([&] { return find_lost_stretches(capture); })) {
    stretches.append(py::make_tuple(tid, start, end));
  }
  return stretches;
}

template <auto member>
py::list texts_of(const Decoder& decoder) {
  py::list texts;
  for (const std::string& text : (decoder.*member)()) texts.append(decode_with_replacement(text));
  return texts;
}

py::list labels_of(const Decoder& decoder) {
  py::list labels;
  for (size_t at = 0; at < decoder.labels().size(); ++at) {
    std::string_view label = decoder.labels()[at];
    labels.append(
        py::make_tuple(decode_with_replacement(label.substr(1)), static_cast<int>(label[0])));
  }
  return labels;
}

py::list tracks_of(const Decoder& decoder) {
  static constexpr const char* kTypes[] = {"thread", "task", "stream"};
  py::list tracks;
  for (size_t at = 0; at < decoder.tracks().size(); ++at) {
    const TrackInfo& track = decoder.tracks()[at];
    tracks.append(py::make_tuple(track.capture, kTypes[track.type], track.id, track.device,
                                 decode_with_replacement(track.name)));
  }
  return tracks;
}

template <class Row, class Field>
Array<Field> column_of(const std::vector<Row>& rows, Field Row::* field) {
  Array<Field> column(static_cast<py::ssize_t>(rows.size()));
  std::ranges::transform(rows, column.mutable_data(), std::mem_fn(field));
  return column;
}

py::dict samples_of(const Decoder& decoder) {
  const SampleTable& table = decoder.samples();
  py::list frames, tasks;
  for (const SampledFrame& frame : table.frames) {
    frames.append(py::make_tuple(
        decode_with_replacement(frame.function), decode_with_replacement(frame.file), frame.line,
        decode_with_replacement(frame.called), (frame.flags & StoredCode::kUsers) != 0,
        (frame.flags & StoredCode::kImport) != 0));
  }
  for (size_t at = 0; at < table.tasks.size(); ++at)
    tasks.append(decode_with_replacement(table.tasks[at]));
  using py::literals::operator""_a;
  return py::dict("capture"_a = column_of(table.rows, &SampleRow::capture),
                  "tid"_a = column_of(table.rows, &SampleRow::tid),
                  "start"_a = column_of(table.rows, &SampleRow::start),
                  "duration"_a = column_of(table.rows, &SampleRow::duration),
                  "count"_a = column_of(table.rows, &SampleRow::count),
                  "state"_a = column_of(table.rows, &SampleRow::state),
                  "holds_gil"_a = column_of(table.rows, &SampleRow::holds_gil),
                  "turns"_a = column_of(table.rows, &SampleRow::turns),
                  "stack"_a = column_of(table.rows, &SampleRow::stack),
                  "task"_a = column_of(table.rows, &SampleRow::task),
                  "parent"_a = column_of(table.stacks, &SampleTable::Stack::parent),
                  "frame"_a = column_of(table.stacks, &SampleTable::Stack::frame),
                  "frames"_a = frames, "tasks"_a = tasks);
}

}  // namespace

void bind_decoding(py::module_& module) {
  auto& damaged = py::register_local_exception<CaptureError>(module, "CaptureError");
  py::register_local_exception<EmptyCapture>(module, "EmptyCapture", damaged);

  module.def("is_of_ended_child", is_of_ended_child);

  using Header = CaptureHeader;
  py::class_<Capture, std::shared_ptr<Capture>>(module, "Capture")
      .def(py::init<const std::string&>(), py::call_guard<WithoutGil>())
      .def_property_readonly("run", header_field<&Header::run>)
      .def_property_readonly("version", header_field<&Header::version>)
      .def_property_readonly("boot", header_field<&Header::boot>)
      .def_property_readonly("pid", header_field<&Header::pid>)
      .def_property_readonly("is_child", header_field<&Header::is_child>)
      .def_property_readonly("is_excerpt", header_field<&Header::is_excerpt>)
      .def_property_readonly("max_bytes", header_field<&Header::max_bytes>)
      .def_property_readonly("start_unix_ns", header_field<&Header::start_unix_ns>)
      .def_property_readonly("ns_per_tick", header_field<&Header::ns_per_tick>)
      .def_property_readonly("calibrated", header_field<&Header::calibrated>)
      .def_property_readonly("stop", header_field<&Header::stop>)
      .def_property_readonly("dropped_spans", header_field<&Header::dropped_spans>)
      .def_property_readonly("dropped_marks", header_field<&Header::dropped_marks>)
      .def_property_readonly("overwritten_spans", header_field<&Header::overwritten_spans>)
      .def_property_readonly("overwritten_marks", header_field<&Header::overwritten_marks>)
      .def_property_readonly("lost_ends", header_field<&Header::lost_ends>)
      .def_property_readonly("failure", header_field<&Header::failure>)
      .def_property_readonly("clock", [](Capture& c) { return static_cast<int>(c.header().clock); })
      .def_property_readonly("start", [](Capture& c) { return c.header().start.ticks; })
      .def_property_readonly("start_ns", [](Capture& c) { return c.header().start.nanoseconds; })
      .def_property_readonly("cutoff", &Capture::cutoff)
      .def_property_readonly("is_live", &Capture::is_live)
      .def_property_readonly("is_cut_short", &Capture::is_cut_short)
      .def_property_readonly("bytes", &Capture::bytes)
      .def_property_readonly("unreadable_bytes", &Capture::unreadable_bytes)
      .def_property_readonly("samples", &Capture::samples)
      .def_property_readonly("samples_problem", &Capture::samples_problem)
      .def("facts", facts_of)
      .def("lost_stretches", lost_stretches_of)
      .def("count_events",
           [](const Capture& capture) {
             EventCounts counts = without_gil([&] { return capture.count_events(); });
             return std::pair(counts.spans, counts.marks);
           })
      .def("cut_at", &Capture::cut_at)
      .def("cut_at_present", &Capture::cut_at_present)
      .def("mark_stopped", &Capture::mark_stopped);

  py::class_<Decoder>(module, "Decoder")
      .def(py::init([](const std::vector<std::shared_ptr<Capture>>& captures, Ticks origin,
                       double ns_per_tick, bool keep_args) {
        return Decoder({captures.begin(), captures.end()}, {origin, ns_per_tick}, keep_args);
      }))
      .def_property_readonly("abandoned", [](Decoder& d) { return d.counts().abandoned_spans; })
      .def_property_readonly("unnamed", [](Decoder& d) { return d.counts().unnamed_events; })
      .def_property_readonly("cuts", &Decoder::cuts)
      .def_property_readonly("unmatched_ends", [](Decoder& d) { return d.counts().unmatched_ends; })
      .def_property_readonly(
          "damaged",
          [](Decoder& d) { return d.counts().damaged_records + d.samples().damaged_records; })
      .def_property_readonly("vanished", [](Decoder& d) { return d.counts().vanished_blocks; })
      .def_property_readonly("estimated_labels", &Decoder::estimated_labels)
      .def("samples", samples_of)
      .def("decode_all", [](Decoder& d) { return adopt_slice([&] { return d.decode_all(); }); })
      .def("index",
           [](Decoder& d, size_t events) { return adopt_slice([&] { return d.index(events); }); })
      .def("between",
           [](Decoder& d, int64_t start, int64_t end, const std::vector<bool>& is_chosen) {
             return adopt_slice([&] { return d.between(start, end, is_chosen); });
           })
      .def("own_files", texts_of<&Decoder::own_files>)
      .def("coroutines", texts_of<&Decoder::coroutines>)
      .def("labels", labels_of)
      .def("tracks", tracks_of);
}

}  // namespace tickline::bindings
