#include "bindings/recorder/scope.h"

#include <pybind11/pybind11.h>

namespace tickline::bindings {
namespace {

namespace py = pybind11;

// The attribute in which an instance of a subclass keeps the span that it last entered.
constexpr const char* kEnteredSpan = "_entered_span";

PyObject* scope_class() { return reinterpret_cast<PyObject*>(&ScopeType); }

py::object stolen(PyObject* object) { return py::reinterpret_steal<py::object>(object); }

// The getter and the setter of `name` and `args`. `key` is the attribute's name.
PyObject* get_scope_field(PyObject* self, void* key) {
  const char* field = static_cast<const char*>(key);
  if (is_span(self)) {
    Span* scope = as_span(self);
    return Py_NewRef(std::string_view(field) == "name" ? scope->name : scope_args(scope));
  }
  py::object fields = stolen(PyObject_GenericGetDict(self, nullptr));
  PyObject* value = fields ? PyMapping_GetItemString(fields.ptr(), field) : nullptr;
  if (value || !PyErr_ExceptionMatches(PyExc_KeyError)) return value;
  return PyErr_Format(PyExc_AttributeError, "'%s' object has no attribute '%s'",
                      Py_TYPE(self)->tp_name, field);
}

int set_scope_field(PyObject* self, PyObject* value, void* key) {
  const char* field = static_cast<const char*>(key);
  if (is_span(self)) {
    PyErr_Format(PyExc_AttributeError,
                 "a scope's `%s` cannot change, since scopes are shared; make another", field);
    return -1;
  }
  py::object fields = stolen(PyObject_GenericGetDict(self, nullptr));
  if (!fields) return -1;
  return value ? PyDict_SetItemString(fields.ptr(), field, value)
               : PyDict_DelItemString(fields.ptr(), field);
}

PyObject* new_scope(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  if (type == &ScopeType) return PyVectorcall_Call(scope_class(), arguments, keywords);
  return type->tp_alloc(type, 0);
}

int initialise_scope(PyObject* self, PyObject* arguments, PyObject* keywords) {
  if (is_span(self)) return 0;
  static const char* names[] = {"name", "args", nullptr};
  PyObject *name, *args = Py_None;
  bool is_done = PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O:record_function",
                                             const_cast<char**>(names), &name, &args) &&
                 PyObject_SetAttrString(self, "name", name) == 0 &&
                 PyObject_SetAttrString(self, "args", args) == 0;
  return is_done ? 0 : -1;
}

PyObject* reduce_scope(PyObject* self, PyObject*) {
  // Protocols before 2 would try to make the base class from the instance. What protocol 2 returns
  // can be written by all of them.
  if (!is_span(self)) {
    return PyObject_CallMethod(reinterpret_cast<PyObject*>(&PyBaseObject_Type), "__reduce_ex__",
                               "Oi", self, 2);
  }
  Span* scope = as_span(self);
  if (scope->json) return reduce_span(self);
  return Py_BuildValue("O(OO)", scope_class(), scope->name, scope_args(scope));
}

}  // namespace

void describe_scope_type(vectorcallfunc make) {
  static PyMethodDef methods[] = {{"__reduce_ex__", reduce_scope, METH_O}, {}};
  static PyGetSetDef attributes[] = {
      {"name", get_scope_field, set_scope_field, nullptr, const_cast<char*>("name")},
      {"args", get_scope_field, set_scope_field, nullptr, const_cast<char*>("args")},
      {}};
  ScopeType.tp_name = "tickline.record_function";
  ScopeType.tp_doc =
      "record_function(name, args=None)\n--\n\n"
      "Like `span`, with the signature of torch.profiler.record_function.\n\n"
      "As in torch, tables fold an only child of the same name into its parent.";
  // This is the size that subclasses build on. new_span() allocates the class's own instances.
  ScopeType.tp_basicsize = sizeof(PyObject);
  ScopeType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE;
  ScopeType.tp_vectorcall = make;
  ScopeType.tp_new = new_scope;
  ScopeType.tp_init = initialise_scope;
  ScopeType.tp_methods = methods;
  ScopeType.tp_getset = attributes;
}

PyObject* enter_derived_scope(PyObject* self) {
  py::object name = stolen(PyObject_GetAttrString(self, "name"));
  py::object args = stolen(name ? PyObject_GetAttrString(self, "args") : nullptr);
  if (!args) return nullptr;
  py::object span =
      stolen(PyObject_CallFunctionObjArgs(scope_class(), name.ptr(), args.ptr(), nullptr));
  if (!span || PyObject_SetAttrString(self, kEnteredSpan, span.ptr()) != 0) return nullptr;
  return stolen(PyObject_CallMethod(span.ptr(), "__enter__", nullptr)) ? Py_NewRef(self) : nullptr;
}

PyObject* exit_derived_scope(PyObject* self) {
  py::object span = stolen(PyObject_GetAttrString(self, kEnteredSpan));
  return span ? PyObject_CallMethod(span.ptr(), "__exit__", nullptr) : nullptr;
}

void bind_scope(py::module_& module) {
  module.attr("record_function") = py::handle(scope_class());
  module.def("count_scope_args_as_inputs", [](bool wanted) { g_scope_args_are_inputs = wanted; });
  // The class is immutable to Python code, because the interpreter calls such a class faster.
  module.def("add_scope_attribute", [](py::str name, py::object value) {
    if (PyDict_SetItem(ScopeType.tp_dict, name.ptr(), value.ptr()) != 0) {
      throw py::error_already_set();
    }
    PyType_Modified(&ScopeType);
  });
}

}  // namespace tickline::bindings
