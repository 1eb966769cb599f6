#include "bindings/recorder/code_info.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <new>
#include <string_view>

#include "bindings/recorder/text.h"

namespace tickline::bindings {
namespace {

struct Roots {
  std::string tickline;
  std::vector<std::string> libraries;
};

Roots* g_roots;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

Origin origin_of_file(std::string_view file) {
  if (file.starts_with(g_roots->tickline)) return Origin::kTickline;
  bool is_library = file.starts_with("<frozen ") || contains(file, "/site-packages/") ||
                    contains(file, "/dist-packages/") ||
                    std::ranges::any_of(g_roots->libraries,
                                        [&](const auto& root) { return file.starts_with(root); });
  return is_library ? Origin::kLibrary : Origin::kProgram;
}

// Generated code, such as a dataclass's __init__, belongs to the module that it was made for.
Origin origin_of_generated() {
  PyObject* globals = PyEval_GetGlobals();
  auto global = [&](const char* key) {
    PyObject* value = globals ? PyDict_GetItemString(globals, key) : nullptr;
    return value && PyUnicode_Check(value) ? std::string(Utf8(value)) : std::string();
  };
  if (global("__name__").starts_with("namedtuple_")) return Origin::kLibrary;
  return origin_of_file(global("__file__"));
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
  return origin == Origin::kProgram && file.starts_with('<') ? origin_of_generated() : origin;
}

std::string_view shortened(std::string_view file) {
  size_t longest = 0;
  auto consider = [&](std::string_view folder) {
    bool inside =
        file.size() > folder.size() && file.starts_with(folder) && file[folder.size()] == '/';
    if (inside && !folder.empty()) longest = std::max(longest, folder.size() + 1);
  };
  PyObject* path = PySys_GetObject("path");
  for (Py_ssize_t at = 0; path && PyList_Check(path) && at < PyList_GET_SIZE(path); ++at) {
    PyObject* entry = PyList_GET_ITEM(path, at);
    if (!PyUnicode_Check(entry)) continue;
    char here[PATH_MAX];
    PyUnicode_GET_LENGTH(entry) ? consider(Utf8(entry))
                                : consider(getcwd(here, sizeof here) ? here : "");
  }
  return file.substr(longest);
}

}  // namespace

void set_code_roots(std::string tickline_root, std::vector<std::string> library_roots) {
  if (g_roots) return;
  g_roots = new Roots{std::move(tickline_root), std::move(library_roots)};
  g_code_info_slot =
      compat::request_code_slot([](void* info) { delete static_cast<CodeInfo*>(info); });
}

CodeInfo* classify_slow(PyCodeObject* code) {
  static CodeInfo unrecorded{0, Origin::kTickline};
  try {
    auto* info = new CodeInfo{0, origin_of(code)};
    if (compat::set_code_extra(reinterpret_cast<PyObject*>(code), g_code_info_slot, info) == 0) {
      return info;
    }
    PyErr_Clear();
    delete info;
  } catch (const std::bad_alloc&) {
    // Then this call goes unrecorded.
  }
  return &unrecorded;
}

std::string function_name(PyCodeObject* code) {
  std::string name(Utf8(code->co_qualname));
  name += " (";
  name += shortened(Utf8(code->co_filename));
  return name + ":" + std::to_string(code->co_firstlineno) + ")";
}

}  // namespace tickline::bindings
