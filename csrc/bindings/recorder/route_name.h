// Names a request by its method and the pattern of its route. No part of its path is ever used.
#pragma once

#include <Python.h>

namespace tickline::bindings {

// An application, or tickline's hook on Django, may put the pattern into the scope or the environ.
inline constexpr char kRouteKey[] = "tickline.route";

// Each returns a new reference, or null if a signal handler has raised an error meanwhile.
PyObject* name_of_asgi(PyObject* scope);

// Flask forgets its request once it has called `start_response`, so ask no later than that.
PyObject* name_of_wsgi(PyObject* environment);

}  // namespace tickline::bindings
