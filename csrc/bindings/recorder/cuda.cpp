// Binds the CUPTI event source. Any call that may wait for a device or a thread releases the GIL.
#include <pybind11/pybind11.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "bindings/gil.h"
#include "cuda/cupti.h"
#include "cuda/driver.h"
#include "cuda/source.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

// The CUDA driver has no callback for its initialisation, so this polls for it.
class InitialisationWatch {
 public:
  bool wait() const {
    // This is far shorter than creating a context, which a program must do before its first launch.
    constexpr std::chrono::milliseconds kPeriod{5};
    while (!cancelled_ && !cuda::driver::is_initialised()) std::this_thread::sleep_for(kPeriod);
    return !cancelled_;
  }

  void cancel() { cancelled_ = true; }

 private:
  std::atomic<bool> cancelled_{false};
};

}  // namespace

void bind_cuda(py::module_& module) {
  py::call_guard<WithoutGil> unlocked;
  py::register_exception<cuda::Unavailable>(module, "CudaUnavailable");
  py::class_<InitialisationWatch>(module, "CudaWatch")
      .def(py::init<>())
      .def("wait", &InitialisationWatch::wait, unlocked)
      .def("cancel", &InitialisationWatch::cancel);
  module.def("loaded_library",
             [](std::string_view prefix) { return py::bytes(cuda::loaded_library(prefix)); });
  module.def("cuda_driver_version", cuda::driver::version);
  module.def("cuda_driver_is_loaded", cuda::driver::is_loaded);
  module.def("cuda_is_initialised", cuda::driver::is_initialised);
  module.def("cuda_has_context", cuda::driver::has_context);
  module.def("start_cuda", cuda::source::start, unlocked);
  module.def("warm_up_cuda", cuda::source::warm_up, unlocked);
  module.def("end_cuda_warm_up", cuda::source::end_warm_up, unlocked);
  module.def("enable_cuda", cuda::source::set_enabled, unlocked);
  module.def("flush_cuda", cuda::source::flush, unlocked);
  module.def("stop_cuda", cuda::source::stop, unlocked);
}

}  // namespace tickline::bindings
