#include "kernels/template.h"

#include <pybind11/native_enum.h>

#include "bindings/kernels/arrays.h"

namespace tickline::bindings {
namespace {

// A Template, together with references to the NumPy arrays that its pieces point into.
class OwningTemplate {
 public:
  explicit OwningTemplate(size_t rows) : template_(rows) {}

  void add(Template::Format format, std::string prefix, py::object values, py::object rows,
           py::object blob, py::object offsets) {
    Template::Piece piece{format, std::move(prefix)};
    if (py::isinstance<Array<int32_t>>(values)) {
      piece.narrow_values = keep<int32_t>(values);
    } else {
      piece.wide_values = keep<int64_t>(values);
    }
    piece.rows = keep<int64_t>(rows);
    std::span<const uint8_t> bytes = keep<uint8_t>(blob);
    piece.blob = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
    piece.offsets = keep<int64_t>(offsets);
    template_.add(std::move(piece));
  }

  py::memoryview render(size_t first, size_t last) {
    return py::memoryview::from_memory(without_gil([&] { return template_.render(first, last); }));
  }

 private:
  template <class T>
  std::span<const T> keep(const py::object& object) {
    if (object.is_none()) return {};
    auto array = object.cast<Array<T>>();
    arrays_.append(array);
    return view(array);
  }

  py::list arrays_;
  Template template_;
};

}  // namespace

void bind_template(py::module_& module) {
  using Format = Template::Format;
  py::native_enum<Format>(module, "Format", "enum.Enum")
      .value("LITERAL", Format::kLiteral)
      .value("INTEGER", Format::kInteger)
      .value("MICROSECONDS", Format::kMicroseconds)
      .value("REAL", Format::kReal)
      .value("LOOKUP", Format::kLookup)
      .value("OPEN_OBJECT", Format::kOpenObject)
      .value("CLOSE_OBJECT", Format::kCloseObject)
      .finalize();

  using namespace py::literals;
  py::class_<OwningTemplate>(module, "Template")
      .def(py::init<size_t>())
      .def("add", &OwningTemplate::add, "format"_a, "prefix"_a, "values"_a = py::none(),
           "rows"_a = py::none(), "blob"_a = py::none(), "offsets"_a = py::none())
      .def("render", &OwningTemplate::render);
}

}  // namespace tickline::bindings
