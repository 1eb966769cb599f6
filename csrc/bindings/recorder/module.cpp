// Defines the module tickline._recorder. Its type stub is python/tickline/_recorder.pyi.
#include <pybind11/pybind11.h>

#include "bindings/recorder/python_imports.h"
#include "core/c_api.h"
#include "core/clock.h"
#include "core/recorder.h"

namespace tickline::bindings {

void bind_annotations(pybind11::module_& module);
void bind_asgi(pybind11::module_& module);
void bind_calls(pybind11::module_& module);
void bind_control(pybind11::module_& module);
void bind_cuda(pybind11::module_& module);
void bind_importer(pybind11::module_& module);
void bind_request(pybind11::module_& module);
void bind_route_name(pybind11::module_& module);
void bind_wsgi(pybind11::module_& module);
void bind_sampling(pybind11::module_& module);
void bind_scope_relay(pybind11::module_& module);
void bind_shared_values(pybind11::module_& module);
void bind_tasks(pybind11::module_& module);
void bind_decoding(pybind11::module_& module);

namespace {

// A pending call that has Python install or remove its hooks, to match an ancestor's profile.
int catch_up(void*) {
  // Suspend the profile hook. With one active, Python 3.11 loops forever if a pending call is added
  // while another is running.
  PyThreadState* thread = PyThreadState_Get();
  PyThreadState_EnterTracing(thread);
  PyObject* function = import_object<Import::kCatchUp>();
  PyObject* result = function ? PyObject_CallNoArgs(function) : nullptr;
  PyThreadState_LeaveTracing(thread);
  // The function guards against its own failures. Unless the import failed or the stack ran out,
  // an exception therefore comes from one of the program's signal handlers, and must reach it.
  bool failure_is_ours = !function || PyErr_ExceptionMatches(PyExc_RecursionError);
  Py_XDECREF(function);
  if (result) {
    Py_DECREF(result);
    return 0;
  }
  if (!failure_is_ours || !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
  PyErr_Clear();
  return 0;
}

// The recorder can notice an ancestor's profile on any thread, with or without the GIL. The hooks
// are therefore updated a little later, from a pending call.
void on_following_changed() {
  if (Py_IsInitialized()) Py_AddPendingCall(catch_up, nullptr);
}

pybind11::list python_imports() {
  pybind11::list names;
  for (const ImportedName& name : kPythonImports) {
    names.append(pybind11::make_tuple(name.module, name.attribute));
  }
  return names;
}

}  // namespace

PYBIND11_MODULE(_recorder, module, pybind11::mod_gil_not_used()) {
  recorder::set_up(on_following_changed);
  module.attr("c_api") = pybind11::capsule(&c_api::kTable, "tickline._recorder.c_api");
  module.attr("bridge_api") = reinterpret_cast<uintptr_t>(&c_api::kBridgeTable);
  module.def("_python_imports", python_imports);
  module.def("monotonic_ns", [] { return clock::nanoseconds(CLOCK_MONOTONIC); });
  module.def("thread_time_ns", [] { return clock::nanoseconds(CLOCK_THREAD_CPUTIME_ID); });
  bind_annotations(module);
  bind_calls(module);
  bind_scope_relay(module);
  bind_tasks(module);
  bind_request(module);
  bind_route_name(module);
  bind_asgi(module);
  bind_wsgi(module);
  bind_decoding(module);
  bind_control(module);
  bind_sampling(module);
  bind_importer(module);
  bind_cuda(module);
  bind_shared_values(module);
}

}  // namespace tickline::bindings
