#include "bindings/recorder/running_imports.h"

#include "bindings/recorder/code_info.h"
#include "bindings/recorder/lookup.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

PyFrameObject* as_frame(py::handle object) {
  return reinterpret_cast<PyFrameObject*>(object.ptr());
}

py::object caller_of(PyFrameObject* frame) {
  return lookup::checked(frame ? reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)) : nullptr);
}

// Calls visit(frame, code, origin) from `frame` outward, until it returns false or the program's
// own code is reached.
template <class Visit>
void visit_library_frames(py::object frame, Visit visit) {
  for (; frame; frame = caller_of(as_frame(frame))) {
    py::object owner =
        lookup::checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(as_frame(frame))));
    auto* code = reinterpret_cast<PyCodeObject*>(owner.ptr());
    Origin origin = origin_by_name(code);
    // Libraries run generated code as they are imported, which would look like the program's.
    bool is_generated = std::string_view(Utf8(code->co_filename)).starts_with('<');
    if ((origin == Origin::kProgram && !is_generated) || !visit(frame, code, origin)) return;
  }
}

}  // namespace

bool is_inner_import() {
  bool is_inner = false;
  visit_library_frames(caller_of(PyEval_GetFrame()), [&](py::handle, PyCodeObject*, Origin origin) {
    return !(is_inner = origin == Origin::kImport);
  });
  return is_inner;
}

py::object lock_of_library_import() {
  py::object outermost;
  // Until a module's own code runs, it may yet turn out to be the program's.
  bool is_in_module = false;
  auto running = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  visit_library_frames(running, [&](const py::object& frame, PyCodeObject* code, Origin origin) {
    is_in_module |= origin == Origin::kLibrary && !(code->co_flags & CO_NEWLOCALS);
    if (origin == Origin::kImport && is_in_module) outermost = frame;
    return true;
  });
  if (!outermost) return {};
  py::object name = lookup::checked(compat::local_variable(as_frame(outermost), "name"));
  py::object reference = lookup::item(lookup::global<"_frozen_importlib", "_module_locks">(), name);
  if (!reference || !PyWeakref_CheckRefExact(reference.ptr())) return {};
  py::object lock = lookup::checked(PyObject_CallNoArgs(reference.ptr()));
  return lock.is_none() ? py::object() : lock;
}

}  // namespace tickline::bindings
