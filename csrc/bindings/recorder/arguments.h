// Keyword arguments, as the members of a JSON object.
#pragma once

#include <Python.h>

#include <string>

namespace tickline::bindings {

// Whether holding `value` keeps nothing else alive, and encoding it later gives the same text.
inline bool is_plain(PyObject* value) {
  return PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyBool_Check(value) || value == Py_None;
}

// `keys` is a tuple of str. Values that JSON lacks go through tickline._capture.arguments, so this
// can run Python code. Returns false, with the error set, only for the likes of KeyboardInterrupt.
bool encode_arguments(PyObject* keys, PyObject* const* values, std::string& out);

}  // namespace tickline::bindings
