// Converts between NumPy arrays and the std::span and Column types that the kernels use.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

#include "bindings/gil.h"
#include "kernels/event_columns.h"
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

// pybind11's own copying constructor gives a null array, and no error, if memory runs out.
template <class T>
Array<T> copy_of(const T* data, py::array::ShapeContainer shape) {
  Array<T> copy(std::move(shape));
  std::copy_n(data, copy.size(), copy.mutable_data());
  return copy;
}

// Hands a column's memory to NumPy without copying it, as an array of type `As`.
template <class T, class As = T>
Array<As> adopt(Column<T>&& column) {
  static_assert(sizeof(T) == sizeof(As));
  auto size = static_cast<py::ssize_t>(column.size());
  if (size == 0) return Array<As>(0);
  T* data = column.release();
  py::capsule owner(data, [](void* memory) { std::free(memory); });
  return Array<As>(size, reinterpret_cast<As*>(data), owner);
}

// Returns the tuple that _kernels.pyi calls `EventColumns`. Each sparse column is sorted by row.
py::tuple adopt_events(EventColumns&& events);

// Returns the two arrays, bytes and offsets, from which Python builds a `Texts`.
py::tuple adopt_texts(TextTable&& texts);

}  // namespace tickline::bindings
