// Between NumPy's arrays and the kernels' spans and columns.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <cstdlib>
#include <span>

#include "bindings/gil.h"
#include "kernels/columns.h"
#include "kernels/text_table.h"

namespace tickline::bindings {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> view(const Array<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

template <class T>
std::span<T> fill(Array<T>& array) {
  return {array.mutable_data(), static_cast<size_t>(array.size())};
}

template <class... Others>
void require_same_length(const py::array& first, const Others&... others) {
  if (((others.size() != first.size()) || ...)) throw py::value_error("columns differ in length");
}

// Moves a column into NumPy, as an array of `As`.
template <class T, class As = T>
Array<As> adopt(Column<T>&& column) {
  static_assert(sizeof(T) == sizeof(As));
  auto size = static_cast<py::ssize_t>(column.size());
  if (size == 0) return Array<As>(0);
  T* data = column.release();
  py::capsule owner(data, [](void* memory) { std::free(memory); });
  return Array<As>(size, reinterpret_cast<As*>(data), owner);
}

// As `EventColumns` in the stub, with the rows of each sparse column ascending.
py::tuple adopt_events(EventColumns&& events);

// The blob and the offsets of a `Texts`.
py::tuple adopt_texts(TextTable&& texts);

}  // namespace tickline::bindings
