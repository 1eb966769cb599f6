// Hides the differences between versions of CPython.
#pragma once

#include <Python.h>

#define TICKLINE_HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)

#ifndef Py_BEGIN_CRITICAL_SECTION
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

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

#if PY_VERSION_HEX >= 0x030D0000
inline constexpr auto is_finalizing = Py_IsFinalizing;
#else
inline constexpr auto is_finalizing = _Py_IsFinalizing;
#endif

inline void* code_extra(PyCodeObject* code, Py_ssize_t slot) {
  void* extra = nullptr;
  get_code_extra(reinterpret_cast<PyObject*>(code), slot, &extra);
  return extra;
}

// Without the GIL, another thread can empty a container at any moment, so the next three functions
// return new references. Each returns null or false if there is no such item.
inline PyObject* dict_item(PyObject* dict, PyObject* key) {
  PyObject* item = nullptr;
#if PY_VERSION_HEX >= 0x030D0000
  PyDict_GetItemRef(dict, key, &item);
#else
  item = Py_XNewRef(PyDict_GetItemWithError(dict, key));
#endif
  return item;
}

inline PyObject* item_at(PyObject* list_or_tuple, Py_ssize_t at) {
  PyObject* item = nullptr;
  Py_BEGIN_CRITICAL_SECTION(list_or_tuple);
  if (at < PySequence_Fast_GET_SIZE(list_or_tuple)) {
    item = Py_NewRef(PySequence_Fast_GET_ITEM(list_or_tuple, at));
  }
  Py_END_CRITICAL_SECTION();
  return item;
}

inline bool next_member(PyObject* dict, Py_ssize_t& at, PyObject*& key, PyObject*& item) {
  bool found;
  Py_BEGIN_CRITICAL_SECTION(dict);
  if ((found = PyDict_Next(dict, &at, &key, &item))) {
    Py_INCREF(key);
    Py_INCREF(item);
  }
  Py_END_CRITICAL_SECTION();
  return found;
}

// Returns the first chunk of the running frame stack. Each greenlet has its own, so this identifies
// the greenlet.
inline const void* frame_stack(const PyThreadState* thread) {
  const _PyStackChunk* first = thread->datastack_chunk;
  while (first && first->previous) first = first->previous;
  return first;
}

// Returns a new reference, or null with the error set.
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

#if !TICKLINE_HAS_MONITORING
// For the profile hook's "call" event, which a generator or coroutine raises each time it runs.
inline bool is_resuming(PyFrameObject* frame, PyCodeObject* code) {
  if (!(code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR))) return false;
  return PyFrame_GetLasti(frame) != code->_co_firsttraceable * int{sizeof(_Py_CODEUNIT)};
}
#endif

// Whether this is an int of at most one digit, which small_integer() can read without a call.
inline bool is_small_integer(PyObject* value) {
#if PY_VERSION_HEX >= 0x030C0000
  return PyLong_CheckExact(value) &&
         PyUnstable_Long_IsCompact(reinterpret_cast<PyLongObject*>(value));
#else
  return PyLong_CheckExact(value) && Py_SIZE(value) >= -1 && Py_SIZE(value) <= 1;
#endif
}

inline int32_t small_integer(PyObject* value) {
  auto* number = reinterpret_cast<PyLongObject*>(value);
#if PY_VERSION_HEX >= 0x030C0000
  return static_cast<int32_t>(PyUnstable_Long_CompactValue(number));
#else
  return Py_SIZE(value) ? static_cast<int32_t>(Py_SIZE(value) * number->ob_digit[0]) : 0;
#endif
}

}  // namespace tickline::compat
