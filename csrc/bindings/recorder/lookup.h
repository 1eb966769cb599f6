// Finding Python's objects from inside any call or import, so without importing anything.
// Each function gives a null object on failure, with no error set.
#pragma once

#include <pybind11/pybind11.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>

#include "bindings/recorder/compat.h"
#include "bindings/recorder/text.h"

namespace tickline::bindings::lookup {

inline pybind11::object checked(PyObject* result) {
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
  // No guarded static: a thread that waited for one would hold up Python's collector for good.
  static constinit std::atomic<PyObject*> text = nullptr;
  if (!text) text = checked(PyUnicode_InternFromString(kText.text)).release().ptr();
  return text;
}

inline pybind11::object item(pybind11::handle dict, pybind11::handle key) {
  if (!dict || !key || !PyDict_Check(dict.ptr())) return {};
  return checked(compat::dict_item(dict.ptr(), key.ptr()));
}

// Unlike vars(), this runs no attribute hook.
inline pybind11::object dict_of(pybind11::handle object) {
  return object ? checked(PyObject_GenericGetDict(object.ptr(), nullptr)) : pybind11::object();
}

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
