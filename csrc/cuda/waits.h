// Completes CUPTI's synchronisation records. One does not say which device it is on, whether its
// call blocks or only queries, or where its event was recorded. Other records say so, in any order.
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

  abi::Sync sync;  // its start and end have been converted to our ticks
  int64_t device = -1;
  int64_t event_stream = -1, event_correlation = -1;
};

class Waits {
 public:
  void add_sync(const abi::Sync& sync) { pending_.push_back(sync); }
  void add_waiting_call(uint32_t correlation) { waiting_calls_.insert(correlation); }
  void add_event(const abi::EventRecord& event);
  void set_device(uint32_t context, uint32_t device) { device_by_context_[context] = device; }

  // Returns the waits that are complete by `now` or, with `is_last`, all that remain. A wait on a
  // context that ran no work has no device track, so it is dropped and only its call appears.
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
