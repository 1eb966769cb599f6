// What the call hooks cache about a Python function. It is stored on the code object, and so is
// freed with it.
#pragma once

#include <Python.h>

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "bindings/recorder/compat.h"
#include "core/code_names.h"
#include "core/thread_log.h"

namespace tickline::bindings {

enum class Origin : uint8_t {
  kProgram,
  kLibrary,
  kTorchModule,    // nn.Module's __call__, whose span is named after the module
  kTorchCompiler,  // torch.compile's entry point; the millions of calls inside it are hidden
  kImport,         // the function that imports a module, whose span is named after that module
  kTickline,
};

struct CodeInfo {
  NameSite site = 0;
  Origin origin;
  NameSite await_site = 0;  // for its name as that of an overlay
  uint32_t choice = 0;      // for named_calls: [number of the patterns: 31][fits them: 1]
};

// Sets the folders that decide a file's origin, each ending in a slash. Call it before info_of().
void set_code_roots(std::string tickline_root, std::vector<std::string> library_roots);

inline Py_ssize_t g_code_info_slot = -1;
inline constinit std::atomic<uint64_t> g_code_infos_freed{0};

[[gnu::noinline]] CodeInfo* info_slow(PyCodeObject* code);

// `code` must be what the current frame is running. This runs no Python code and never returns
// null.
[[gnu::always_inline]] inline CodeInfo* info_of(PyCodeObject* code) {
#ifdef Py_GIL_DISABLED
  // Without the GIL, a code object's extra slots can only be read under its lock, so each thread
  // caches what it has read. Freeing any code object invalidates the cache, because another could
  // then be allocated at the same address.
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

// As info_of(), for code that need not be running.
CodeInfo* info_of_suspended(PyCodeObject* code);

// Call set_code_roots() before these two.
const CodeRoots& code_roots();
Origin origin_of_file(std::string_view file);

// Classifies any code by its name and file alone, so it need not be what is running.
Origin origin_by_name(PyCodeObject* code);

// Returns the code's file, relative to its entry in sys.path.
std::string file_of(PyCodeObject* code);

// Returns "qualname (file:line)".
std::string function_name(PyCodeObject* code);

// Stores that the function's file is the user's own, which its name does not show.
void note_own_file(PyCodeObject* code);

}  // namespace tickline::bindings
