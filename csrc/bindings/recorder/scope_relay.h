// Forwards `record_function` scopes to a torch.profiler that the program runs itself. Python code
// does the forwarding; this side only decides whether to call it, at the cost of one load.
#pragma once

#include <atomic>

#include "bindings/recorder/span.h"

namespace tickline::bindings {

// This starts as true so that the first scope imports the Python side, which then turns it off
// until it is needed. A program without scopes never imports it.
inline constinit std::atomic<bool> g_relays_scopes{true};

inline bool relays_scopes() { return g_relays_scopes.load(std::memory_order_relaxed); }

// Forwards the begin or the end of a scope. Returns false, with the error set, only for an
// exception that belongs to the program, such as KeyboardInterrupt or one from a signal handler.
[[gnu::noinline]] bool relay_scope_slow(Tag begin_or_end, Span* span);

}  // namespace tickline::bindings
