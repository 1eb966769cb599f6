// The function tables that implement tickline.h and tickline_bridge.h.
#pragma once

#include "core/thread_log.h"
#include "include/tickline_bridge.h"

namespace tickline::c_api {

extern const tickline_api kTable;
extern const tickline_bridge_api kBridgeTable;

// True while one of our own scopes is being forwarded to torch.profiler. The bridge is then called
// for that scope too, and must not record it a second time.
inline constinit thread_local bool t_relaying_scope = false;

// Begins a span whose end is matched by a unique id instead of by name, so that any thread may end
// it.
tickline_async_span begin_by_id(ThreadLog& log, NameId name, int64_t sequence = -1,
                                std::string_view args = {});

}  // namespace tickline::c_api
