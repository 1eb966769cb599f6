// Finds the imports that the calling thread is in.
#pragma once

#include <pybind11/pybind11.h>

namespace tickline::bindings {

// Whether the running import is part of a library's own import. One library can import a thousand
// modules, so only the outermost import is recorded, and those that the program's own code makes.
bool is_inner_import();

// If the running code is part of a library's import, returns importlib's lock for the outermost
// module, which dies as that import ends. Otherwise returns null.
pybind11::object lock_of_library_import();

}  // namespace tickline::bindings
