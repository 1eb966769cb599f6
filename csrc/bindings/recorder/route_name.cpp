// One call of a Python function would cost a small request 1% of its time (benchmarks/servers.py),
// so that is left for new names and for mounted applications.
#include "bindings/recorder/route_name.h"

#include <pybind11/pybind11.h>

#include "bindings/gil.h"
#include "bindings/recorder/lookup.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

// These are `names`, `new_name` and `under_mounts` of _record/serving/routes.py.
PyObject *g_route_names, *g_new_route_name, *g_under_mounts;

py::object member_of(py::handle object, PyObject* name) {
  if (!object || object.is_none()) return {};
  return checked(call_python([&] { return PyObject_GetAttr(object.ptr(), name); }));
}

PyObject* text_or_none(py::handle text) {
  return text && PyUnicode_CheckExact(text.ptr()) ? text.ptr() : Py_None;
}

PyObject* route_name(py::handle method, py::handle pattern) {
  py::object key = checked(PyTuple_Pack(2, text_or_none(method), text_or_none(pattern)));
  if (py::object known = item(g_route_names, key)) return known.release().ptr();
  return call_python([&] {
    return PyObject_CallFunctionObjArgs(g_new_route_name, text_or_none(method),
                                        text_or_none(pattern), nullptr);
  });
}

py::object starlette_pattern(PyObject* scope) {
  // In recent releases of FastAPI, the route of an included router lacks that router's prefix.
  py::object route =
      item(item(scope, interned<"fastapi">()), interned<"effective_route_context">());
  if (!route || route.is_none()) route = item(scope, interned<"route">());
  py::object pattern = member_of(route, interned<"path">());
  if (!item(scope, interned<"app_root_path">())) return pattern;
  return py::reinterpret_steal<py::object>(call_python([&] {
    return PyObject_CallFunctionObjArgs(g_under_mounts, scope, route ? route.ptr() : Py_None,
                                        text_or_none(pattern), nullptr);
  }));
}

}  // namespace

PyObject* name_of_asgi(PyObject* scope) {
  py::object pattern = item(scope, interned<kRouteKey>());
  if (!pattern) pattern = starlette_pattern(scope);
  return PyErr_Occurred() ? nullptr : route_name(item(scope, interned<"method">()), pattern);
}

PyObject* name_of_wsgi(PyObject* environment) {
  py::object pattern = item(environment, interned<kRouteKey>());
  if (!pattern) {
    py::object request = item(environment, interned<"werkzeug.request">());
    pattern = member_of(member_of(request, interned<"url_rule">()), interned<"rule">());
  }
  return route_name(item(environment, interned<"REQUEST_METHOD">()), pattern);
}

void bind_route_name(py::module_& module) {
  module.attr("ROUTE_KEY") = kRouteKey;
  module.def("set_route_namers", [](py::dict names, py::function new_name, py::function mounts) {
    g_route_names = names.release().ptr();
    g_new_route_name = new_name.release().ptr();
    g_under_mounts = mounts.release().ptr();
  });
}

}  // namespace tickline::bindings
