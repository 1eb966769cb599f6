// Encodes an event's keyword arguments as the members of a JSON object.
#pragma once

#include <Python.h>

#include <string>

namespace tickline::bindings {

// Whether `value` can be kept and encoded later: it refers to no other object and cannot change.
inline bool is_immutable_scalar(PyObject* value) {
  return PyLong_CheckExact(value) || PyUnicode_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyBool_Check(value) || value == Py_None;
}

// Appends the members to `out`. `keys` is a tuple of str. Values that JSON cannot represent are
// described by Python code, so this can run Python code. If encoding fails, `out` is left empty.
// Returns false, with the error set, only for an error outside Exception, like KeyboardInterrupt.
bool encode_arguments(PyObject* keys, PyObject* const* values, std::string& out);

}  // namespace tickline::bindings
