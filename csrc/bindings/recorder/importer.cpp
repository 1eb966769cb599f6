// Copies events from torch's own profiler into the recording, when torch's profiler is used in
// place of the bridge.
#include <pybind11/pybind11.h>

#include <optional>
#include <string_view>

#include "core/recorder.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

class Importer {
 public:
  void host(int kind, std::string_view name, std::string_view args, int64_t start, int64_t end,
            int64_t correlation, int64_t tid, int64_t sequence) {
    put(Op::kHostWork, kind, name, {ticks(start), ticks(end), correlation, tid, sequence}, args);
  }

  void device(int kind, std::string_view name, std::string_view args, int64_t start, int64_t end,
              int64_t correlation, int64_t index, int64_t stream, int64_t bytes) {
    put(Op::kDeviceWork, kind, name, {ticks(start), ticks(end), correlation, index, stream, bytes},
        args);
  }

  void allocation(std::string_view name, int64_t time, int64_t tid, int64_t bytes, int64_t index) {
    put(Op::kPastAllocation, static_cast<int>(Kind::kAllocation), name,
        {bytes, index, ticks(time), tid}, {});
  }

 private:
  static void put(Op op, int kind, std::string_view name, std::initializer_list<int64_t> values,
                  std::string_view args) {
    if (ThreadLog* log = recorder::thread_log()) {
      log->put(op, log->name(static_cast<Kind>(kind), name), values, args);
    }
  }

  struct Clocks {
    Ticks shift = clock::read().shift;
    clock::Anchor wall =
        clock::read_together(clock::counter, [] { return clock::nanoseconds(CLOCK_REALTIME); });
  };

  // Converts Unix time to ticks by interpolating between two clock readings: one from when this
  // object was made, and one from the first conversion. torch converts its own counter the same
  // way.
  int64_t ticks(int64_t unix_ns) {
    if (!last_) last_.emplace(Clocks());
    clock::Anchor first = first_.wall, last = last_->wall;
    double rate = static_cast<double>(static_cast<int64_t>(last.ticks - first.ticks)) /
                  std::max<double>(last.nanoseconds - first.nanoseconds, 1);
    Ticks counter = first.ticks + static_cast<int64_t>((unix_ns - first.nanoseconds) * rate);
    // A time that the first shift would put after the last reading is from after a suspend.
    bool is_later = counter + first_.shift > last.ticks + last_->shift;
    return static_cast<int64_t>(counter + (is_later ? last_->shift : first_.shift));
  }

  Clocks first_;
  std::optional<Clocks> last_;
};

}  // namespace

void bind_importer(py::module_& module) {
  py::class_<Importer>(module, "Importer")
      .def(py::init<>())
      .def("host", &Importer::host)
      .def("device", &Importer::device)
      .def("allocation", &Importer::allocation);
}

}  // namespace tickline::bindings
