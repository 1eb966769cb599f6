// Shows `record_function` scopes to a torch.profiler that the program runs itself. The work is done
// in tickline/_capture/scope_relay.py; this only decides, at the cost of one load, whether to ask.
#pragma once

#include <atomic>

#include "bindings/recorder/span.h"

namespace tickline::bindings {

// On at first, so that the first scope sets the relay up. Programs without scopes never load it.
inline constinit std::atomic<bool> g_relays_scopes{true};

inline bool relays_scopes() { return g_relays_scopes.load(std::memory_order_relaxed); }

// Calls "begin" or "end" there. False, with the error set, only for the likes of Ctrl-C.
[[gnu::noinline]] bool relay_scope_slow(const char* function, Span* span);

}  // namespace tickline::bindings
