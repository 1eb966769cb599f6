#pragma once

#include <Python.h>

#include <string_view>

namespace tickline::bindings {

// The UTF-8 of a str, which must outlive this. A lone surrogate is spelt out, as in "\udc80".
class Utf8 {
 public:
  explicit Utf8(PyObject* text) {
    Py_ssize_t size = 0;
    if (const char* data = PyUnicode_AsUTF8AndSize(text, &size)) {
      view_ = {data, static_cast<size_t>(size)};
      return;
    }
    PyErr_Clear();
    spelt_out_ = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (spelt_out_) {
      view_ = {PyBytes_AS_STRING(spelt_out_), static_cast<size_t>(PyBytes_GET_SIZE(spelt_out_))};
    }
    PyErr_Clear();
  }
  Utf8(const Utf8&) = delete;
  Utf8& operator=(const Utf8&) = delete;
  ~Utf8() { Py_XDECREF(spelt_out_); }

  operator std::string_view() const { return view_; }

 private:
  std::string_view view_;
  PyObject* spelt_out_ = nullptr;
};

}  // namespace tickline::bindings
