// The numbers that tie a node of an execution trace to its event in a profile's export. They are
// only given out while an execution trace is being made.
#pragma once

#include <atomic>
#include <cstdint>

namespace tickline::record_ids {

inline constinit std::atomic<bool> g_wanted{false};

inline bool wanted() { return g_wanted.load(std::memory_order_relaxed); }

// 0 unless they are wanted.
inline int64_t next() {
  static constinit std::atomic<int64_t> last{0};
  return wanted() ? ++last : 0;
}

}  // namespace tickline::record_ids
