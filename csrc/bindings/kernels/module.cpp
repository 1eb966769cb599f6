// Defines the module tickline._kernels. Its type stub is python/tickline/_kernels.pyi.
#include <pybind11/pybind11.h>
#include <sys/mman.h>

#include <cstddef>
#include <stdexcept>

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

namespace {

// pybind11 refuses to register a type twice, so an import that runs out of memory halfway can never
// be repeated, and the recording that it was to read is lost. Checking for room first makes the
// import fail while it can still be repeated. The bindings need far less than is asked for here.
void require_memory_for_bindings() {
  constexpr size_t kBytes = 4 << 20;
  void* room = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) {
    throw std::runtime_error("there is not enough memory to load tickline's analysis code");
  }
  munmap(room, kBytes);
}

}  // namespace

PYBIND11_MODULE(_kernels, module, pybind11::mod_gil_not_used()) {
  require_memory_for_bindings();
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
