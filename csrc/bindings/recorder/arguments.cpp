#include "bindings/recorder/arguments.h"

#include <pybind11/pybind11.h>

#include "bindings/gil.h"
#include "bindings/recorder/compat.h"
#include "bindings/recorder/python_imports.h"
#include "bindings/recorder/utf8.h"
#include "core/json_text.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

// These limit one event's arguments, so that encoding a cyclic structure terminates and a whole
// dataset is not copied by accident.
constexpr int kMaxDepth = 8;
constexpr int kMaxItems = 1024;

py::object owned(PyObject* object) { return py::reinterpret_steal<py::object>(object); }

// Asks the Python layer for a JSON-compatible description of a value of any other type.
py::object describe(PyObject* value) {
  PyObject* described =
      call_python([&] { return call_imported<Import::kDescribeArgument>(value); });
  if (!described) throw py::error_already_set();
  return owned(described);
}

class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  void member(py::handle key, py::handle item, int depth) {
    if (PyUnicode_Check(key.ptr())) {
      json::append_string(out_, Utf8(key.ptr()));
    } else {
      std::string text;
      Encoder(text).value(key, kMaxDepth);
      if (text.starts_with('"')) {
        out_ += text;
      } else {
        json::append_string(out_, text);
      }
    }
    out_ += ':';
    value(item, depth);
  }

 private:
  void value(py::handle item, int depth) {
    PyObject* object = item.ptr();
    if (object == Py_None) {
      out_ += "null";
    } else if (PyBool_Check(object)) {
      out_ += object == Py_True ? "true" : "false";
    } else if (PyLong_Check(object)) {
      integer(object);
    } else if (PyFloat_Check(object)) {
      json::append_real(out_, PyFloat_AS_DOUBLE(object));
    } else if (PyUnicode_Check(object)) {
      json::append_string(out_, Utf8(object));
    } else if (!PyList_Check(object) && !PyTuple_Check(object) && !PyDict_Check(object)) {
      value(describe(object), depth);
    } else if (depth >= kMaxDepth) {
      out_ += "\"...\"";
    } else if (PyDict_Check(object)) {
      mapping(object, depth + 1);
    } else {
      sequence(object, depth + 1);
    }
  }

  void integer(PyObject* number) {
    int overflow = 0;
    long long small = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (!overflow) return json::append_integer(out_, small);
    py::object digits = owned(PyLong_Type.tp_repr(number));
    PyErr_Clear();
    out_ += digits ? std::string_view(Utf8(digits.ptr())) : "\"<int>\"";
  }

  // Describing an item can run Python code that changes its container. This function and the next
  // therefore fetch one item at a time, and never cache the length.
  void sequence(PyObject* items, int depth) {
    out_ += '[';
    for (Py_ssize_t at = 0; py::object item = owned(compat::item_at(items, at)); ++at) {
      if (at > 0) out_ += ',';
      if (--items_left_ < 0) {
        out_ += "\"...\"]";
        return;
      }
      value(item, depth);
    }
    out_ += ']';
  }

  void mapping(PyObject* items, int depth) {
    out_ += '{';
    PyObject *key, *item;
    for (Py_ssize_t at = 0; compat::next_member(items, at, key, item);) {
      py::object owned_key = owned(key), owned_item = owned(item);
      if (out_.back() != '{') out_ += ',';
      if (--items_left_ < 0) {
        out_ += "\"...\":\"...\"}";
        return;
      }
      member(owned_key, owned_item, depth);
    }
    out_ += '}';
  }

  std::string& out_;
  int items_left_ = kMaxItems;
};

}  // namespace

bool encode_arguments(PyObject* keys, PyObject* const* values, std::string& out) try {
  Encoder encoder(out);
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(keys); ++at) {
    if (at > 0) out += ',';
    encoder.member(PyTuple_GET_ITEM(keys, at), values[at], 0);
  }
  return true;
} catch (py::error_already_set& error) {
  out.clear();
  if (error.matches(PyExc_Exception)) return true;
  error.restore();
  return false;
} catch (const std::bad_alloc&) {
  out.clear();
  return true;
}

}  // namespace tickline::bindings
