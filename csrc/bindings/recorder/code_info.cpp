#include "bindings/recorder/code_info.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <new>
#include <string_view>

#include "bindings/recorder/lookup.h"

namespace tickline::bindings {
namespace {

using namespace lookup;

struct Roots {
  std::string tickline;
  std::vector<std::string> libraries;
};

Roots* g_roots;
CodeInfo g_unrecorded{0, Origin::kTickline};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

Origin origin_of_file(std::string_view file) {
  if (file.starts_with(g_roots->tickline)) return Origin::kTickline;
  bool is_library = file.starts_with("<frozen ") || contains(file, "/site-packages/") ||
                    contains(file, "/dist-packages/") ||
                    std::ranges::any_of(g_roots->libraries,
                                        [&](const auto& root) { return file.starts_with(root); });
  return is_library ? Origin::kLibrary : Origin::kProgram;
}

// What the code has, which is `offered` if it had nothing. Of threads that race, the first wins.
CodeInfo* stored_info(PyCodeObject* code, std::unique_ptr<CodeInfo> offered) {
  auto* object = reinterpret_cast<PyObject*>(code);
  CodeInfo* info;
  Py_BEGIN_CRITICAL_SECTION(object);
  info = static_cast<CodeInfo*>(compat::code_extra(code, g_code_info_slot));
  if (!info && offered && compat::set_code_extra(object, g_code_info_slot, offered.get()) == 0) {
    info = offered.release();
  }
  Py_END_CRITICAL_SECTION();
  if (!info && offered) PyErr_Clear();
  return info;
}

// Whether this is the top level of a text that a library has just given to exec().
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

void give_functions_to_library(PyCodeObject* code) {
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(code->co_consts); ++at) {
    PyObject* constant = PyTuple_GET_ITEM(code->co_consts, at);
    if (!PyCode_Check(constant)) continue;
    auto* function = reinterpret_cast<PyCodeObject*>(constant);
    stored_info(function, std::make_unique<CodeInfo>(CodeInfo{0, Origin::kLibrary}));
    give_functions_to_library(function);
  }
}

// Generated code, such as a dataclass's __init__, belongs to the module that it was made for or,
// where there is none, to whoever made it.
Origin origin_of_generated(PyCodeObject* code) {
  PyObject* globals = PyEval_GetGlobals();
  auto text = [&](PyObject* key) { return text_of(item(globals, key)).value_or(""); };
  std::string module = text(interned<"__name__">()), file = text(interned<"__file__">());
  if (module.starts_with("namedtuple_")) return Origin::kLibrary;
  if (!file.empty() || module == "__main__" || !is_run_by_library(code))
    return origin_of_file(file);
  give_functions_to_library(code);
  return Origin::kLibrary;
}

Origin origin_of(PyCodeObject* code) {
  Utf8 file_text(code->co_filename), name_text(code->co_qualname);
  std::string_view file = file_text, name = name_text;
  if (name == "Module._call_impl" && file.ends_with("/torch/nn/modules/module.py")) {
    return Origin::kTorchModule;
  }
  if (name == "_compile" && file.ends_with("/torch/_dynamo/convert_frame.py")) {
    return Origin::kTorchCompiler;
  }
  Origin origin = origin_of_file(file);
  return origin == Origin::kProgram && file.starts_with('<') ? origin_of_generated(code) : origin;
}

std::string_view shortened(std::string_view file) {
  size_t longest = 0;
  auto consider = [&](std::string_view folder) {
    bool inside =
        file.size() > folder.size() && file.starts_with(folder) && file[folder.size()] == '/';
    if (inside && !folder.empty()) longest = std::max(longest, folder.size() + 1);
  };
  pybind11::object path = global<"sys", "path">();
  if (!path || !PyList_Check(path.ptr())) return file;
  for (Py_ssize_t at = 0; auto entry = checked(compat::item_at(path.ptr(), at)); ++at) {
    std::optional<std::string> folder = text_of(entry);
    char here[PATH_MAX];
    if (folder) consider(folder->empty() && getcwd(here, sizeof here) ? here : *folder);
  }
  return file.substr(longest);
}

}  // namespace

void set_code_roots(std::string tickline_root, std::vector<std::string> library_roots) {
  if (g_roots) return;
  g_roots = new Roots{std::move(tickline_root), std::move(library_roots)};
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

std::string function_name(PyCodeObject* code) {
  std::string name(Utf8(code->co_qualname));
  Utf8 path(code->co_filename);
  std::string_view file = shortened(path);
  // A command's file has no .py, and would not be told from a span's "layer (block:1)".
  bool looks_like_file = contains(file, ".py") || file.find_first_of("./<") == 0;
  name.append(looks_like_file ? " (" : " (./").append(file);
  return name + ":" + std::to_string(code->co_firstlineno) + ")";
}

}  // namespace tickline::bindings
