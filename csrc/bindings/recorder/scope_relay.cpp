#include "bindings/recorder/scope_relay.h"

#include <pybind11/pybind11.h>

#include <utility>

#include "core/c_api.h"

namespace tickline::bindings {

bool relay_scope_slow(const char* function, Span* span) {
  if (std::exchange(c_api::t_relaying_scope, true)) return true;
  // Neither our own call hook nor a debugger should see this as part of the program.
  PyThreadState* thread = PyThreadState_Get();
  PyThreadState_EnterTracing(thread);
  PyObject* relay = PyImport_ImportModule("tickline._capture.scope_relay");
  PyObject* result = relay ? PyObject_CallMethod(relay, function, "O", span->name) : nullptr;
  PyThreadState_LeaveTracing(thread);
  c_api::t_relaying_scope = false;
  Py_XDECREF(relay);
  Py_XDECREF(result);
  if (result) return true;
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
  PyErr_Clear();
  g_relays_scopes = false;  // until torch.profiler next starts
  return true;
}

void bind_scope_relay(pybind11::module_& module) {
  module.def("relay_scopes", [](bool wanted) { g_relays_scopes = wanted; });
}

}  // namespace tickline::bindings
