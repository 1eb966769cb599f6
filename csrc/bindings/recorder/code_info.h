// What we know about a Python function, kept on its code object so that it dies with it.
#pragma once

#include <Python.h>

#include <atomic>
#include <string>
#include <vector>

#include "bindings/recorder/compat.h"
#include "core/thread_log.h"

namespace tickline::bindings {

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
inline constinit std::atomic<uint64_t> g_code_infos_freed{0};

[[gnu::noinline]] CodeInfo* info_slow(PyCodeObject* code);

// For the code that the current frame runs. Runs no Python code, and is never null.
[[gnu::always_inline]] inline CodeInfo* info_of(PyCodeObject* code) {
#ifdef Py_GIL_DISABLED
  // A code object's slots can only be read under its lock, so each thread remembers what it has
  // read, for as long as no code has died and left its address to another.
  struct Seen {
    PyCodeObject* code;
    CodeInfo* info;
    uint64_t freed;
  };
  static constinit thread_local Seen t_seen[256] = {};
  Seen& seen = t_seen[reinterpret_cast<uintptr_t>(code) * 0x9E3779B97F4A7C15 >> 56];
  uint64_t freed = g_code_infos_freed.load(std::memory_order_relaxed);
  if (seen.code != code || seen.freed != freed) seen = {code, info_slow(code), freed};
  return seen.info;
#else
  void* info = compat::code_extra(code, g_code_info_slot);
  return info ? static_cast<CodeInfo*>(info) : info_slow(code);
#endif
}

// "qualname (file:line)", with the file as it would be found from sys.path.
std::string function_name(PyCodeObject* code);

}  // namespace tickline::bindings
