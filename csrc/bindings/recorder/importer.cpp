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

  // Converts Unix time to ticks by interpolating between two clock readings: one from when this
  // object was made, and one from the first conversion. torch converts its own ticks the same way.
  int64_t ticks(int64_t unix_ns) {
    if (!last_) last_ = clock::anchor(CLOCK_REALTIME);
    double rate = static_cast<double>(last_->ticks - first_.ticks) /
                  std::max<double>(last_->nanoseconds - first_.nanoseconds, 1);
    return static_cast<int64_t>(first_.ticks) +
           static_cast<int64_t>((unix_ns - first_.nanoseconds) * rate);
  }

  clock::Anchor first_ = clock::anchor(CLOCK_REALTIME);
  std::optional<clock::Anchor> last_;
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
