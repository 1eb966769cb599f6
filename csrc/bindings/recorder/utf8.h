#pragma once

#include <Python.h>

#include <string_view>

namespace tickline::bindings {

// A view of a str as UTF-8. The str must outlive it. A lone surrogate is escaped, as in "\udc80".
class Utf8 {
 public:
  [[gnu::always_inline]] explicit Utf8(PyObject* text) {
    Py_ssize_t size = 0;
    if (const char* data = PyUnicode_AsUTF8AndSize(text, &size)) [[likely]] {
      view_ = {data, static_cast<size_t>(size)};
      return;
    }
    escaped_ = escape_slow(text);
    if (escaped_) {
      view_ = {PyBytes_AS_STRING(escaped_), static_cast<size_t>(PyBytes_GET_SIZE(escaped_))};
    }
  }
  Utf8(const Utf8&) = delete;
  Utf8& operator=(const Utf8&) = delete;
  [[gnu::always_inline]] ~Utf8() { Py_XDECREF(escaped_); }

  operator std::string_view() const { return view_; }

 private:
  // This is static so that the object's address does not escape, and its members stay in registers.
  [[gnu::noinline]] static PyObject* escape_slow(PyObject* text) {
    PyErr_Clear();
    PyObject* escaped = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    PyErr_Clear();
    return escaped;
  }

  std::string_view view_;
  PyObject* escaped_ = nullptr;
};

}  // namespace tickline::bindings
