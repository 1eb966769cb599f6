// tickline._recorder; python/tickline/_recorder.pyi is its stub.
#include <pybind11/pybind11.h>

#include "bindings/recorder/python_thread.h"
#include "core/c_api.h"
#include "core/recorder.h"

namespace tickline::bindings {

void bind_annotations(pybind11::module_& module);
void bind_control(pybind11::module_& module);
void bind_decoding(pybind11::module_& module);

PYBIND11_MODULE(_recorder, module) {
  recorder::set_up();
  c_api::g_follow_task = follow_task_without_gil;
  module.attr("c_api") = pybind11::capsule(&c_api::kTable, "tickline._recorder.c_api");
  module.attr("bridge_api") = reinterpret_cast<uintptr_t>(&c_api::kBridgeTable);
  bind_annotations(module);
  bind_decoding(module);
  bind_control(module);
}

}  // namespace tickline::bindings
