// Keeps the cost of recording calls within a share of the run, by muting the functions that are
// called most and last least. Without the GIL, threads may lose some of each other's counts, which
// only blurs the decisions.
#pragma once

#include <string>

#include "core/thread_log.h"

namespace tickline::bindings::call_budget {

// `share` is the budget, or 0 for none. `call_ns` is what recording one call costs.
void configure(double share, double call_ns);

// Call this before a thread's other calls here. Returns true the first time in each recording.
bool enter_thread(ThreadLog& log);

// Says what a function is called, so that it can be listed if it is muted.
void remember_name(NameId name, std::string text);

// These record an event, unless its function is muted. They return false if the interpreter need no
// longer report that event.
bool begin(ThreadLog& log, Tag tag, NameId name);
bool end(ThreadLog& log, NameId name);

// Records the begin of a call that was already running at `since`.
void begin_since(ThreadLog& log, NameId name, Ticks since);

// Counts an event that the interpreter has been told to stop reporting.
void count_disabled();

// Now and then, gives every muted function another chance, since the program may have moved on to
// other work. If it returns true, the caller must have the interpreter report every event again.
bool unmute_if_due();

}  // namespace tickline::bindings::call_budget
