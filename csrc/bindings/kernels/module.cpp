// Defines the module tickline._kernels. Its type stub is python/tickline/_kernels.pyi.
#include <pybind11/pybind11.h>

#include "core/demangle.h"

namespace tickline::bindings {

void bind_chrome(pybind11::module_& module);
void bind_drawing(pybind11::module_& module);
void bind_grouping(pybind11::module_& module);
void bind_integers(pybind11::module_& module);
void bind_nesting(pybind11::module_& module);
void bind_replay(pybind11::module_& module);
void bind_template(pybind11::module_& module);
void bind_track_events(pybind11::module_& module);

PYBIND11_MODULE(_kernels, module, pybind11::mod_gil_not_used()) {
  module.def("demangle", demangle);
  bind_chrome(module);
  bind_drawing(module);
  bind_grouping(module);
  bind_integers(module);
  bind_nesting(module);
  bind_replay(module);
  bind_template(module);
  bind_track_events(module);
}

}  // namespace tickline::bindings
