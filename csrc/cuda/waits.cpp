#include "cuda/waits.h"

namespace tickline::cuda {
namespace {

// The number of records kept of each kind, which limits the memory to a few megabytes.
constexpr size_t kMaxKept = 1 << 15;

// How long a wait is held back, which is at least a second. Its event may have been recorded on
// another thread whose buffer arrives later. Until then, the previous use of the event would match.
constexpr int64_t kLateEventTicks = int64_t{1} << 32;

}  // namespace

void Waits::add_event(const abi::EventRecord& event) {
  EventKey key{event.context, event.event, event.correlation};
  stream_by_event_[key] = event.stream;
  events_in_order_.push_back(key);
  if (events_in_order_.size() > kMaxKept) {
    stream_by_event_.erase(events_in_order_.front());
    events_in_order_.pop_front();
  }
}

std::vector<Wait> Waits::take_ready(Ticks now, bool is_last) {
  std::vector<Wait> ready;
  size_t behind = pending_.size();
  std::erase_if(pending_, [&](const abi::Sync& sync) {
    bool is_due = is_last || --behind >= kMaxKept / 2;
    bool is_old = static_cast<int64_t>(now - sync.end) > kLateEventTicks;
    auto device = device_by_context_.find(sync.context);
    if (device == device_by_context_.end()) return is_due;
    // Without a waiting call, the record is probably from a query, such as cudaEventQuery.
    if (!waiting_calls_.contains(sync.correlation)) return is_due || is_old;
    Wait wait{sync, device->second};
    if (wait.is_for_event()) {
      if (!is_due && !is_old) return false;
      find_event(wait);
    }
    waiting_calls_.erase(sync.correlation);
    ready.push_back(wait);
    return true;
  });
  while (waiting_calls_.size() > kMaxKept) waiting_calls_.erase(waiting_calls_.begin());
  return ready;
}

// Events are reused, so this finds the last time that the event was recorded before the wait.
void Waits::find_event(Wait& wait) const {
  const abi::Sync& sync = wait.sync;
  auto later = stream_by_event_.lower_bound({sync.context, sync.event, sync.correlation});
  if (later == stream_by_event_.begin()) return;
  auto& [key, stream] = *std::prev(later);
  auto [context, event, correlation] = key;
  if (context != sync.context || event != sync.event) return;
  wait.event_stream = stream;
  wait.event_correlation = correlation;
}

}  // namespace tickline::cuda
