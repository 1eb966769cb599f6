// tickline._recorder; python/tickline/_recorder.pyi is its stub.
#include <pybind11/pybind11.h>

#include "bindings/recorder/python_thread.h"
#include "core/c_api.h"
#include "core/recorder.h"

namespace tickline::bindings {

void bind_annotations(pybind11::module_& module);
void bind_calls(pybind11::module_& module);
void bind_control(pybind11::module_& module);
void bind_cuda(pybind11::module_& module);
void bind_finished(pybind11::module_& module);
void bind_scope_relay(pybind11::module_& module);
void bind_tasks(pybind11::module_& module);
void bind_decoding(pybind11::module_& module);

namespace {

int catch_up(void*) {
  // Under a profile hook, Python 3.11 spins for good if a pending call is added while one runs.
  PyThreadState* thread = PyThreadState_Get();
  PyThreadState_EnterTracing(thread);
  PyObject* family = PyImport_ImportModule("tickline._capture.family");
  PyObject* result = family ? PyObject_CallMethod(family, "catch_up", nullptr) : nullptr;
  PyThreadState_LeaveTracing(thread);
  // It guards against its own failures, so what it raises is from the program's signal handlers.
  bool is_ours = !family || result || PyErr_ExceptionMatches(PyExc_RecursionError);
  Py_XDECREF(family);
  Py_XDECREF(result);
  if (!result && !(is_ours && PyErr_ExceptionMatches(PyExc_Exception))) return -1;
  PyErr_Clear();
  return 0;
}

// The recorder may notice on any thread, with or without the GIL, so the hooks follow a little
// later.
void on_following_changed() {
  if (Py_IsInitialized()) Py_AddPendingCall(catch_up, nullptr);
}

}  // namespace

PYBIND11_MODULE(_recorder, module, pybind11::mod_gil_not_used()) {
  recorder::set_up(on_following_changed);
  c_api::g_follow_task = follow_task_without_gil;
  module.attr("c_api") = pybind11::capsule(&c_api::kTable, "tickline._recorder.c_api");
  module.attr("bridge_api") = reinterpret_cast<uintptr_t>(&c_api::kBridgeTable);
  bind_annotations(module);
  bind_calls(module);
  bind_scope_relay(module);
  bind_tasks(module);
  bind_decoding(module);
  bind_control(module);
  bind_finished(module);
  bind_cuda(module);
}

}  // namespace tickline::bindings
