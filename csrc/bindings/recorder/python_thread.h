// A thread's log as Python code sees it: under the thread's Python name, on its task's track.
#pragma once

#include <Python.h>

#include "bindings/recorder/text.h"
#include "core/recorder.h"

namespace tickline::bindings {

[[gnu::noinline]] ThreadLog* look_at_thread_slow(PyThreadState* thread);

// Null if nothing records. Running any Python code, or the collector, invalidates the pointer.
[[gnu::always_inline]] inline ThreadLog* python_log() {
  ThreadLog* log = recorder::thread_log();
  if (!log) return nullptr;
  // Every switch of task or greenlet changes the context, so while this stands the task does too.
  PyThreadState* thread = PyThreadState_Get();
  return log->context_version == thread->context_ver ? log : look_at_thread_slow(thread);
}

[[gnu::noinline]] NameId name_slow(ThreadLog& log, NameSite& site, Kind kind, PyObject* name);

[[gnu::always_inline]] inline NameId name_at(ThreadLog& log, NameSite& site, Kind kind,
                                             PyObject* name) {
  NameId id = log.cached_name(site);
  return id != kNoName ? id : name_slow(log, site, kind, name);
}

// For native code, which may not hold the GIL and so can only recognise a task seen before.
void follow_task_without_gil(ThreadLog& log);

}  // namespace tickline::bindings
