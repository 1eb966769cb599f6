// Finds which names are read by the program's modules, so that an unused import can be told.
#pragma once

#include <pybind11/pybind11.h>

namespace tickline::bindings {

// Call as an import begins. If the top level of one of the program's modules is making it, that
// module's code is kept.
void note_importer();

void bind_importers(pybind11::module_& module);

}  // namespace tickline::bindings
