#include "bindings/recorder/arguments.h"

#include <pybind11/pybind11.h>

#include "bindings/gil.h"
#include "bindings/recorder/compat.h"
#include "bindings/recorder/text.h"
#include "core/json_text.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

// Limits on one event's arguments, so that a cycle ends and a dataset is not copied by accident.
constexpr int kMaxDepth = 8;
constexpr int kMaxItems = 1024;

py::object owned(PyObject* object) { return py::reinterpret_steal<py::object>(object); }

py::object describe(PyObject* value) {
  PyObject* described = call_python([&] {
    PyObject* module = PyImport_ImportModule("tickline._capture.arguments");
    PyObject* result = module ? PyObject_CallMethod(module, "describe", "(O)", value) : nullptr;
    Py_XDECREF(module);
    return result;
  });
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
      text.starts_with('"') ? void(out_ += text) : json::append_string(out_, text);
    }
    out_ += ':';
    value(item, depth);
  }

 private:
  void value(py::handle item, int depth) {
    PyObject* object = item.ptr();
    if (object == Py_None || PyBool_Check(object)) {
      out_ += object == Py_None ? "null" : object == Py_True ? "true" : "false";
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
    } else {
      PyDict_Check(object) ? mapping(object, depth + 1) : sequence(object, depth + 1);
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

  // Describing an item can run code that changes its container, so both look again at each step.
  void sequence(PyObject* items, int depth) {
    out_ += '[';
    for (Py_ssize_t at = 0; py::object item = owned(compat::item_at(items, at)); ++at) {
      if (at > 0) out_ += ',';
      if (--items_left_ < 0) return void(out_ += "\"...\"]");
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
      if (--items_left_ < 0) return void(out_ += "\"...\":\"...\"}");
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
