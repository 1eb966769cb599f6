#include "bindings/recorder/code_info.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <new>
#include <string_view>

#include "bindings/recorder/lookup.h"
#include "core/recorder.h"
#include "core/recording.h"

namespace tickline::bindings {
namespace {

using namespace lookup;

CodeRoots* g_roots;
CodeInfo g_unrecorded{0, Origin::kTickline};

// Returns the info stored on the code object, after storing `candidate` if there was none. If
// threads race to store one, the first wins.
CodeInfo* stored_info(PyCodeObject* code, std::unique_ptr<CodeInfo> candidate) {
  auto* object = reinterpret_cast<PyObject*>(code);
  CodeInfo* info;
  Py_BEGIN_CRITICAL_SECTION(object);
  info = static_cast<CodeInfo*>(compat::code_extra(code, g_code_info_slot));
  if (!info && candidate &&
      compat::set_code_extra(object, g_code_info_slot, candidate.get()) == 0) {
    info = candidate.release();
  }
  Py_END_CRITICAL_SECTION();
  if (!info && candidate) PyErr_Clear();
  return info;
}

// Whether `code` is the top level of source text that a library has just passed to exec().
bool is_run_by_library(PyCodeObject* code) {
  PyFrameObject* frame = code->co_flags & CO_NEWLOCALS ? nullptr : PyEval_GetFrame();
  PyFrameObject* caller = frame ? PyFrame_GetBack(frame) : nullptr;
  if (!caller) return false;
  PyCodeObject *running = PyFrame_GetCode(frame), *calling = PyFrame_GetCode(caller);
  bool found = running == code && origin_of_file(Utf8(calling->co_filename)) == Origin::kLibrary;
  Py_DECREF(running);
  Py_DECREF(calling);
  Py_DECREF(caller);
  return found;
}

void mark_functions_as_library(PyCodeObject* code) {
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(code->co_consts); ++at) {
    PyObject* constant = PyTuple_GET_ITEM(code->co_consts, at);
    if (!PyCode_Check(constant)) continue;
    auto* function = reinterpret_cast<PyCodeObject*>(constant);
    stored_info(function, std::make_unique<CodeInfo>(CodeInfo{0, Origin::kLibrary}));
    mark_functions_as_library(function);
  }
}

// Generated code, such as a dataclass's __init__, has the origin of the module that it was
// generated for. If there is no such module, it has the origin of the code that generated it.
Origin origin_of_generated(PyCodeObject* code) {
  PyObject* globals = PyEval_GetGlobals();
  auto text = [&](PyObject* key) { return text_of(item(globals, key)).value_or(""); };
  std::string module = text(interned<"__name__">()), file = text(interned<"__file__">());
  if (module.starts_with("namedtuple_")) return Origin::kLibrary;
  if (!file.empty() || module == "__main__" || !is_run_by_library(code)) {
    return origin_of_file(file);
  }
  mark_functions_as_library(code);
  return Origin::kLibrary;
}

Origin origin_of(PyCodeObject* code) {
  Origin origin = origin_by_name(code);
  bool is_generated = std::string_view(Utf8(code->co_filename)).starts_with('<');
  return origin == Origin::kProgram && is_generated ? origin_of_generated(code) : origin;
}

std::string_view relative_to_sys_path(std::string_view file) {
  std::string_view shortest = file;
  pybind11::object path = global<"sys", "path">();
  if (!path || !PyList_Check(path.ptr())) return file;
  for (Py_ssize_t at = 0; auto entry = checked(compat::item_at(path.ptr(), at)); ++at) {
    std::optional<std::string> folder = text_of(entry);
    if (!folder) continue;
    // An empty entry stands for the current directory.
    char current[PATH_MAX];
    if (folder->empty() && getcwd(current, sizeof current)) folder = current;
    shortest = std::min(shortest, relative_to(*folder, file), is_shorter);
  }
  return shortest;
}

}  // namespace

void set_code_roots(std::string tickline_root, std::vector<std::string> library_roots) {
  if (g_roots) return;
  g_roots = new CodeRoots{std::move(tickline_root), std::move(library_roots)};
  g_code_info_slot = compat::request_code_slot([](void* info) {
    if (info) g_code_infos_freed.fetch_add(1, std::memory_order_relaxed);
    delete static_cast<CodeInfo*>(info);
  });
}

CodeInfo* info_slow(PyCodeObject* code) try {
  CodeInfo* info = stored_info(code, nullptr);
  if (!info) info = stored_info(code, std::make_unique<CodeInfo>(CodeInfo{0, origin_of(code)}));
  return info ? info : &g_unrecorded;
} catch (const std::bad_alloc&) {
  return &g_unrecorded;
}

CodeInfo* info_of_suspended(PyCodeObject* code) {
  if (g_code_info_slot < 0) return &g_unrecorded;
  if (CodeInfo* info = stored_info(code, nullptr)) return info;
  CodeInfo* info = stored_info(code, std::make_unique<CodeInfo>(CodeInfo{0, origin_by_name(code)}));
  return info ? info : &g_unrecorded;
}

const CodeRoots& code_roots() { return *g_roots; }

Origin origin_of_file(std::string_view file) {
  if (g_roots->is_ticklines(file)) return Origin::kTickline;
  return g_roots->is_librarys(file) ? Origin::kLibrary : Origin::kProgram;
}

Origin origin_by_name(PyCodeObject* code) {
  Utf8 file_text(code->co_filename), name_text(code->co_qualname);
  std::string_view file = file_text, name = name_text;
  if (name == "Module._call_impl" && file.ends_with("/torch/nn/modules/module.py")) {
    return Origin::kTorchModule;
  }
  if (name == "_compile" && file.ends_with("/torch/_dynamo/convert_frame.py")) {
    return Origin::kTorchCompiler;
  }
  if (is_import_function(name, file)) return Origin::kImport;
  return origin_of_file(file);
}

std::string file_of(PyCodeObject* code) {
  return std::string(relative_to_sys_path(Utf8(code->co_filename)));
}

std::string function_name(PyCodeObject* code) {
  return call_span_name(Utf8(code->co_qualname), file_of(code), code->co_firstlineno);
}

void note_own_file(PyCodeObject* code) {
  std::string file = file_of(code);
  if (std::shared_ptr<Recording> recording = recorder::active()) {
    recording->intern(Kind::kOwnFile, file);
  }
}

}  // namespace tickline::bindings
