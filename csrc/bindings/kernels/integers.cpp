// Turns a list of integers, as SQLite's group_concat writes it, into an array.
#include <charconv>
#include <string_view>

#include "bindings/kernels/arrays.h"

namespace tickline::bindings {
namespace {

// Returns None unless the text is exactly `count` integers with commas between them.
py::object parse_integers(const py::bytes& given, size_t count) {
  std::string_view text = given;
  const char *at = text.data(), *end = at + text.size();
  Column<int64_t> values;
  for (size_t index = 0; index < count; ++index) {
    if (index && (at == end || *at++ != ',')) return py::none();
    int64_t value = 0;
    auto [next, error] = std::from_chars(at, end, value);
    if (error != std::errc{}) return py::none();
    values.push_back(value);
    at = next;
  }
  if (at != end) return py::none();
  return adopt(std::move(values));
}

}  // namespace

void bind_integers(py::module_& module) { module.def("parse_integers", parse_integers); }

}  // namespace tickline::bindings
