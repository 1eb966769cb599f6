// Every Python object that the C++ code imports by name.
//
// No linter or type checker can see an import that is made from a string, so all of them go through
// this table, and tests/bindings/test_python_imports.py resolves each entry.
#pragma once

#include <Python.h>

#include <array>

namespace tickline::bindings {

enum class Import {
  kCatchUp,
  kDecorate,
  kDescribeArgument,
  kIsFromSignalHandler,
  kMakeSpan,
  kRelayScopeBegin,
  kRelayScopeEnd,
};

struct ImportedName {
  Import id;
  const char* module;
  const char* attribute;
};

inline constexpr auto kPythonImports = std::to_array<ImportedName>({
    {Import::kCatchUp, "tickline._record.processes.process_tree", "catch_up"},
    {Import::kDecorate, "tickline._record.decorators", "decorate"},
    {Import::kDescribeArgument, "tickline._record.arguments", "describe"},
    {Import::kIsFromSignalHandler, "tickline._record.guard", "is_from_signal_handler"},
    {Import::kMakeSpan, "tickline._recorder", "make_span"},
    {Import::kRelayScopeBegin, "tickline._record.sources.torch.scope_relay", "begin"},
    {Import::kRelayScopeEnd, "tickline._record.sources.torch.scope_relay", "end"},
});

consteval ImportedName imported_name(Import id) {
  for (const ImportedName& name : kPythonImports) {
    if (name.id == id) return name;
  }
  throw "this Import is missing from kPythonImports";
}

// Imports the module and returns a new reference to its attribute, or null with the error set.
template <Import kId>
PyObject* import_object() {
  constexpr ImportedName kName = imported_name(kId);
  PyObject* module = PyImport_ImportModule(kName.module);
  if (!module) return nullptr;
  PyObject* object = PyObject_GetAttrString(module, kName.attribute);
  Py_DECREF(module);
  return object;
}

// Imports the function and calls it. Returns a new reference, or null with the error set.
template <Import kId, class... Objects>
PyObject* call_imported(Objects*... arguments) {
  PyObject* function = import_object<kId>();
  if (!function) return nullptr;
  PyObject* result = PyObject_CallFunctionObjArgs(function, arguments..., nullptr);
  Py_DECREF(function);
  return result;
}

}  // namespace tickline::bindings
