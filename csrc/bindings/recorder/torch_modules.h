// Names the calls of torch.nn.Module objects. Nothing here runs the program's code or torch's.
#pragma once

#include <pybind11/pybind11.h>

#include <string>

namespace tickline::bindings::torch_modules {

// Forgets every module. Call it before each recording, and before the functions below.
void reset();

// Returns a name such as "nn.Module: Linear_3". As in torch.profiler, the instances of each class
// are numbered in the order of their first call.
std::string span_name(pybind11::handle module);

// Returns JSON members that say where the module is in its model, or "" on failure. "Module root"
// names the outermost known module that holds it, and "Module path" is its attribute path there.
std::string span_arguments(pybind11::handle module);

}  // namespace tickline::bindings::torch_modules
