// Looks up Python objects without importing anything, so that it is safe in the middle of any call
// or import. On failure, each function returns a null object and leaves no error set.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>

#include "bindings/recorder/compat.h"
#include "bindings/recorder/utf8.h"

namespace tickline::bindings::lookup {

// Takes ownership of a result from the C API, and clears the error if there is one.
[[gnu::always_inline]] inline pybind11::object checked(PyObject* result) {
  if (!result) PyErr_Clear();
  return pybind11::reinterpret_steal<pybind11::object>(result);
}

template <size_t kSize>
struct Literal {
  constexpr Literal(const char (&from)[kSize]) { std::copy_n(from, kSize, text); }
  char text[kSize];
};

template <Literal kText>
PyObject* interned() {
  // This avoids a static with a run-time initialiser. A thread that blocked on its guard would
  // stall Python's garbage collector forever.
  static constinit std::atomic<PyObject*> text = nullptr;
  if (!text) text = checked(PyUnicode_InternFromString(kText.text)).release().ptr();
  return text;
}

[[gnu::always_inline]] inline pybind11::object item(pybind11::handle dict, pybind11::handle key) {
  if (!dict || !key || !PyDict_Check(dict.ptr())) return {};
  return checked(compat::dict_item(dict.ptr(), key.ptr()));
}

// Returns the object's __dict__. Unlike vars(), this does not run __getattribute__.
inline pybind11::object dict_of(pybind11::handle object) {
  return object ? checked(PyObject_GenericGetDict(object.ptr(), nullptr)) : pybind11::object();
}

// Returns a global variable of a module, if that module has already been imported.
template <Literal kModule, Literal kName>
pybind11::object global() {
  pybind11::object module = item(PyImport_GetModuleDict(), interned<kModule>());
  if (!module || !PyModule_Check(module.ptr())) return {};
  return item(PyModule_GetDict(module.ptr()), interned<kName>());
}

inline std::optional<std::string> text_of(pybind11::handle text) {
  if (!text || !PyUnicode_Check(text.ptr())) return std::nullopt;
  return std::string(Utf8(text.ptr()));
}

}  // namespace tickline::bindings::lookup
