#include "bindings/recorder/importers.h"

#include <opcode.h>

#include "bindings/recorder/code_info.h"
#include "bindings/recorder/lookup.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

constexpr Py_ssize_t kMostImporters = 1000;

PyObject* g_importers;  // a dict from a module's name to its code

PyCodeObject* code_of(py::handle object) { return reinterpret_cast<PyCodeObject*>(object.ptr()); }

bool has_run(PyCodeObject* code) {
#if !TICKLINE_HAS_MONITORING
  // The profile hook may have been off, but the interpreter counts a function's first calls too.
  constexpr short kNeverCalled = -8;  // QUICKENING_INITIAL_WARMUP_VALUE
  if (code->co_warmup != kNeverCalled) return true;
#endif
  return compat::code_extra(code, g_code_info_slot) != nullptr;
}

// A module's own list of names also has those that it only imports or assigns.
void add_loaded_names(py::handle code, py::set& names) {
  py::tuple known = code.attr("co_names");
  std::string bytes = py::bytes(code.attr("co_code"));
  size_t argument = 0;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    auto operation = static_cast<uint8_t>(bytes[at]);
    argument = argument << 8 | static_cast<uint8_t>(bytes[at + 1]);
    if (operation == LOAD_NAME) names.add(known[argument]);
    if (operation == LOAD_GLOBAL) names.add(known[argument >> 1]);
    if (operation != EXTENDED_ARG) argument = 0;
  }
}

void add_names_of_functions(py::handle code, py::set& names) {
  for (py::handle constant : py::handle(code_of(code)->co_consts)) {
    if (!PyCode_Check(constant.ptr())) continue;
    if (has_run(code_of(constant))) {
      for (py::handle name : py::handle(code_of(constant)->co_names)) names.add(name);
    }
    add_names_of_functions(constant, names);
  }
}

py::dict take_names_read() {
  py::dict importers = py::handle(g_importers).attr("copy")(), found;
  PyDict_Clear(g_importers);
  for (auto [module, code] : importers) {
    py::set names;
    add_loaded_names(code, names);
    add_names_of_functions(code, names);
    found[module] = names;
  }
  return found;
}

}  // namespace

void note_importer() {
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* running = reinterpret_cast<PyFrameObject*>(frame.ptr());
    py::object code = lookup::checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(running)));
    if (std::string_view(Utf8(code_of(code)->co_filename)).starts_with("<frozen importlib")) {
      frame = lookup::checked(reinterpret_cast<PyObject*>(PyFrame_GetBack(running)));
      continue;
    }
    if (code_of(code)->co_flags & CO_NEWLOCALS) return;
    if (origin_by_name(code_of(code)) != Origin::kProgram) return;
    py::object globals = lookup::checked(PyFrame_GetGlobals(running));
    py::object name = lookup::item(globals, lookup::interned<"__name__">());
    if (!name || !PyUnicode_CheckExact(name.ptr()) || PyDict_Size(g_importers) >= kMostImporters)
      return;
    // Code that is given to exec() later has the same name, and must not replace the module's.
    if (!lookup::item(g_importers, name) &&
        PyDict_SetItem(g_importers, name.ptr(), code.ptr()) != 0)
      PyErr_Clear();
    return;
  }
}

void bind_importers(py::module_& module) {
  g_importers = py::dict().release().ptr();
  module.def("take_names_read", take_names_read);
}

}  // namespace tickline::bindings
