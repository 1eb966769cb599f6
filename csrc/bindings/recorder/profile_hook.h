// What Python 3.11's profile hook and the recording of calls, in calls.cpp, ask of each other.
#pragma once

#include <pybind11/pybind11.h>

#include "bindings/recorder/code_info.h"
#include "core/thread_log.h"

namespace tickline::bindings {

void bind_profile_hook(pybind11::module_& module);

// Whether the hook is off for its cost, while only the user's functions are wanted.
bool is_hook_resting();

// The rest are in calls.cpp.
void record_event(Tag tag, PyCodeObject* code);
void record_watched_event(Tag tag, PyCodeObject* code);
void note_thread_hooked();
bool traces_libraries();
// Records a call of no length, which the hook has missed.
void count_unhooked_call(PyCodeObject* code, CodeInfo& info);

// Returns whether the recording now says so. It must say that the hook is off before it is, or its
// rows would pass for exact.
bool note_hook(ThreadLog* log, HookState state);

}  // namespace tickline::bindings
