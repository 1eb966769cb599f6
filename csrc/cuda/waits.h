// Joins each synchronisation record to what it does not say itself: its device, whether its call
// waits or only asks, and where its event was recorded. Those come in other records, in any order.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "core/clock.h"
#include "cuda/abi.h"

namespace tickline::cuda {

struct Wait {
  bool is_for_event() const {
    return sync.type == abi::kEventSync || sync.type == abi::kStreamWaitEvent;
  }

  abi::Sync sync;  // with our ticks for its times
  int64_t device = -1;
  int64_t event_stream = -1, event_correlation = -1;
};

class Waits {
 public:
  void add_sync(const abi::Sync& sync) { pending_.push_back(sync); }
  void add_waiting_call(uint32_t correlation) { waiting_calls_.insert(correlation); }
  void add_event(const abi::EventRecord& event);
  void set_device(uint32_t context, uint32_t device) { device_by_context_[context] = device; }

  // The waits that are known in full by `now`, or with `is_last` as far as they ever will be. A
  // wait on a context that runs nothing has no row to be drawn on, and shows as its call alone.
  std::vector<Wait> take_ready(Ticks now, bool is_last);

 private:
  using EventKey = std::tuple<uint32_t, uint32_t, uint32_t>;  // context, event and correlation

  void find_event(Wait& wait) const;

  std::deque<abi::Sync> pending_;
  std::set<uint32_t> waiting_calls_;
  std::map<uint32_t, uint32_t> device_by_context_;
  std::map<EventKey, uint32_t> stream_by_event_;
  std::deque<EventKey> events_in_order_;
};

}  // namespace tickline::cuda
