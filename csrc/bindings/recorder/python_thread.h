// Gives Python code the thread's log, after making sure that it carries the thread's Python name
// and is switched to the track of the running task.
#pragma once

#include <Python.h>

#include "bindings/recorder/utf8.h"
#include "core/recorder.h"

namespace tickline::bindings {

// What the bindings remember about a thread for the length of one recording. It starts as zeros.
struct PythonThread {
  // The thread state's `context_ver` when the thread's name and task were last read. CPython counts
  // it from 1, so 0 makes the next event read them again.
  uint64_t context_version;
  uint32_t hiding_depth;     // while above 0, Python calls are not recorded
  uint32_t naming_attempts;  // how often the thread was looked for in `threading`
};

inline PythonThread& python_state(ThreadLog& log) { return log.client_state<PythonThread>(); }

[[gnu::noinline]] ThreadLog* refresh_thread_slow(PyThreadState* thread);

// Returns null if nothing is being recorded. Running any Python code, or the garbage collector,
// invalidates the pointer.
[[gnu::always_inline]] inline ThreadLog* python_log() {
  ThreadLog* log = recorder::thread_log();
  if (!log) return nullptr;
  // Every switch of task or greenlet increments `context_ver`, so the same version means the same
  // task.
  PyThreadState* thread = PyThreadState_Get();
  return python_state(*log).context_version == thread->context_ver ? log
                                                                   : refresh_thread_slow(thread);
}

[[gnu::noinline]] NameId name_slow(ThreadLog& log, NameSite& site, Kind kind, PyObject* name);

[[gnu::always_inline]] inline NameId name_at(ThreadLog& log, NameSite& site, Kind kind,
                                             PyObject* name) {
  NameId id = log.cached_name(site);
  return id != kNoName ? id : name_slow(log, site, kind, name);
}

}  // namespace tickline::bindings
