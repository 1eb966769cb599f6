// Assigns "Record function id" values, which link a node of an execution trace to its event in the
// exported profile. They are assigned only while an execution trace is being recorded.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace tickline::record_ids {

// What precedes the id in an event's arguments.
inline constexpr std::string_view kRecordIdKey = "\"Record function id\":";

inline constinit std::atomic<bool> g_wanted{false};

inline bool wanted() { return g_wanted.load(std::memory_order_relaxed); }

// Returns a new id, or 0 if no execution trace is being recorded.
inline int64_t next() {
  static constinit std::atomic<int64_t> last{0};
  return wanted() ? ++last : 0;
}

}  // namespace tickline::record_ids
