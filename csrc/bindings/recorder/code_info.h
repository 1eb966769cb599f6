// What we know about a Python function, kept on its code object so that it dies with it.
#pragma once

#include <Python.h>

#include <string>
#include <vector>

#include "bindings/recorder/compat.h"
#include "core/thread_log.h"

namespace tickline::bindings {

// Each level of tracing records the origins up to its own.
enum class Origin : uint8_t {
  kProgram,
  kLibrary,
  kTorchModule,    // nn.Module's __call__, named after the module
  kTorchCompiler,  // recorded, but not the millions of calls within it
  kTickline,
};

struct CodeInfo {
  NameSite site = 0;
  Origin origin;
};

// Call before the first lookup. Each root ends in a slash.
void set_code_roots(std::string tickline_root, std::vector<std::string> library_roots);

inline Py_ssize_t g_code_info_slot = -1;

[[gnu::noinline]] CodeInfo* classify_slow(PyCodeObject* code);

// For the code that the current frame runs. Runs no Python code, and is never null.
[[gnu::always_inline]] inline CodeInfo* info_of(PyCodeObject* code) {
  void* info = compat::code_extra(code, g_code_info_slot);
  return info ? static_cast<CodeInfo*>(info) : classify_slow(code);
}

// "qualname (file:line)", with the file as it would be found from sys.path.
std::string function_name(PyCodeObject* code);

}  // namespace tickline::bindings
