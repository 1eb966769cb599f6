#include "bindings/recorder/scope_relay.h"

#include <pybind11/pybind11.h>

#include <utility>

#include "bindings/recorder/python_imports.h"
#include "bindings/recorder/scope.h"
#include "core/c_api.h"

namespace tickline::bindings {

namespace {

// Whether the pending exception is the program's to catch, like KeyboardInterrupt or anything that
// one of its signal handlers raised while our Python code ran. If so, it is left pending. If not,
// it is a failure of ours, and is cleared.
bool keep_if_from_program() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) return true;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (traceback) PyException_SetTraceback(error, traceback);

  PyObject* answer = call_imported<Import::kIsFromSignalHandler>(error);
  bool is_from_handler = answer == Py_True;
  Py_XDECREF(answer);
  if (is_from_handler) {
    PyErr_Restore(type, error, traceback);
    return true;
  }
  Py_XDECREF(type);
  Py_XDECREF(error);
  Py_XDECREF(traceback);
  // The check can itself fail, or be interrupted by Ctrl-C.
  if (PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
  return PyErr_Occurred() != nullptr;
}

}  // namespace

bool relay_scope_slow(Tag begin_or_end, Span* span) {
  if (std::exchange(c_api::t_relaying_scope, true)) return true;
  // Neither our own call hook nor a debugger should see this as part of the program.
  PyThreadState* thread = PyThreadState_Get();
  PyThreadState_EnterTracing(thread);
  PyObject* result = begin_or_end == Tag::kBegin
                         ? call_imported<Import::kRelayScopeBegin>(span->name, scope_args(span))
                         : call_imported<Import::kRelayScopeEnd>(span->name);
  bool must_raise = !result && keep_if_from_program();
  PyThreadState_LeaveTracing(thread);
  c_api::t_relaying_scope = false;
  if (must_raise) return false;
  if (result) {
    Py_DECREF(result);
    return true;
  }
  // After a failure, stay off until torch.profiler next starts.
  g_relays_scopes = false;
  return true;
}

void bind_scope_relay(pybind11::module_& module) {
  module.def("relay_scopes", [](bool wanted) { g_relays_scopes = wanted; });
}

}  // namespace tickline::bindings
