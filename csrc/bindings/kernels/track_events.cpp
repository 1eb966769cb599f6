#include "kernels/track_events.h"

#include <pybind11/native_enum.h>

#include "bindings/kernels/arrays.h"

namespace tickline::bindings {
namespace {

using Int64s = Array<int64_t>;
using Ids = Array<int32_t>;
using Texts = std::pair<Array<uint8_t>, Int64s>;

TextsView view_texts(const Texts& texts) { return {view(texts.first), view(texts.second)}; }

// A TrackEvents encoder, together with references to the NumPy arrays that it points into.
struct OwningTrackEvents {
  TrackEvents events;
  py::list arrays;
};

OwningTrackEvents make_track_events(TrackEvents::Type type, Int64s start, Int64s duration,
                                    Ids label, Ids track, Texts names, Texts categories,
                                    uint32_t first_sequence) {
  require_same_length(start, duration, label, track);
  TrackEvents::Table table{type,        view(start),       view(duration),        view(label),
                           view(track), view_texts(names), view_texts(categories)};
  return {TrackEvents(table, first_sequence),
          py::make_tuple(start, duration, label, track, names, categories)};
}

void add_extra(OwningTrackEvents& self, TrackEvents::Field field, std::string key, Int64s rows,
               Int64s values, Texts texts) {
  require_same_length(rows, values);
  self.arrays.append(py::make_tuple(rows, values, texts));
  self.events.add({field, std::move(key), view(rows), view(values), view_texts(texts)});
}

}  // namespace

void bind_track_events(py::module_& module) {
  py::native_enum<TrackEvents::Type>(module, "EventType", "enum.Enum")
      .value("SLICE", TrackEvents::Type::kSlice)
      .value("INSTANT", TrackEvents::Type::kInstant)
      .value("COUNTER", TrackEvents::Type::kCounter)
      .finalize();

  using Field = TrackEvents::Field;
  py::native_enum<Field>(module, "Field", "enum.Enum")
      .value("INTEGER", Field::kInteger)
      .value("REAL", Field::kReal)
      .value("FLAG", Field::kFlag)
      .value("MEMBERS", Field::kMembers)
      .value("COUNTER_VALUE", Field::kCounterValue)
      .value("ARROW_START", Field::kArrowStart)
      .value("ARROW_END", Field::kArrowEnd)
      .finalize();

  py::class_<OwningTrackEvents>(module, "TrackEvents")
      .def(py::init(&make_track_events))
      .def("add", &add_extra)
      .def("next_chunk",
           [](OwningTrackEvents& self) {
             std::string_view chunk = without_gil([&] { return self.events.next_chunk(); });
             return py::memoryview::from_memory(chunk.empty() ? "" : chunk);
           })
      .def("next_sequence", [](OwningTrackEvents& self) { return self.events.next_sequence(); });
}

}  // namespace tickline::bindings
