// Runs a Python function on a thread that takes no signal and that `threading` does not know of.
#pragma once

#include <pybind11/pybind11.h>

namespace tickline::bindings {

// Returns once the thread has entered the interpreter. One that entered only after the interpreter
// had exited would crash the process.
void start_quiet_thread(pybind11::function function);

}  // namespace tickline::bindings
