// What the other bindings need to know of ASGI requests.
#pragma once

#include <pybind11/pybind11.h>

namespace tickline::bindings {

// The request for which this thread is running a task, with that task's strand; or else null.
pybind11::object running_strand();

// The coroutine inside one of tickline's wrappers, or else null.
PyObject* wrapped_coroutine(PyObject* object);

}  // namespace tickline::bindings
