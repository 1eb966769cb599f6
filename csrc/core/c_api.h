// The tables of functions behind tickline.h and tickline_bridge.h.
#pragma once

#include "core/thread_log.h"
#include "include/tickline_bridge.h"

namespace tickline::c_api {

extern const tickline_api kTable;
extern const tickline_bridge_api kBridgeTable;

// Set by the bindings: moves a thread that has run asyncio tasks to its current task's track. It
// is called without the GIL.
inline void (*g_follow_task)(ThreadLog& log) = nullptr;

// Set while one of our own scopes is being shown to torch.profiler. The bridge sees that too, and
// must not record it a second time.
inline constinit thread_local bool t_relaying_scope = false;

tickline_async_span begin_by_id(ThreadLog& log, NameId name, int64_t sequence = -1,
                                std::string_view args = {});

}  // namespace tickline::c_api
