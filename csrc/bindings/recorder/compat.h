// Where CPython's versions differ.
#pragma once

#include <Python.h>

#define TICKLINE_HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)

namespace tickline::compat {

#if PY_VERSION_HEX >= 0x030C0000
inline constexpr auto request_code_slot = PyUnstable_Eval_RequestCodeExtraIndex;
inline constexpr auto get_code_extra = PyUnstable_Code_GetExtra;
inline constexpr auto set_code_extra = PyUnstable_Code_SetExtra;
#else
inline constexpr auto request_code_slot = _PyEval_RequestCodeExtraIndex;
inline constexpr auto get_code_extra = _PyCode_GetExtra;
inline constexpr auto set_code_extra = _PyCode_SetExtra;
#endif

inline void* code_extra(PyCodeObject* code, Py_ssize_t slot) {
  void* extra = nullptr;
  get_code_extra(reinterpret_cast<PyObject*>(code), slot, &extra);
  return extra;
}

// A new reference, or null with the error set.
inline PyObject* local_variable(PyFrameObject* frame, const char* name) {
#if PY_VERSION_HEX >= 0x030C0000
  return PyFrame_GetVarString(frame, name);
#else
  PyObject* locals = PyFrame_GetLocals(frame);
  if (!locals) return nullptr;
  PyObject* value = PyMapping_GetItemString(locals, name);
  Py_DECREF(locals);
  return value;
#endif
}

}  // namespace tickline::compat
