// The write path: one thread's records in one recording.
#pragma once

#include <atomic>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "core/append_only_queue.h"
#include "core/block_store.h"
#include "core/record.h"
#include "include/tickline_bridge.h"

namespace tickline {

class Recording;
class ThreadLog;

// Caches a name's id at the place where the name is used, for the length of one recording. Its bits
// are [recording: 32][name: 32]. It starts at 0, and threads may share it.
using NameSite = uint64_t;

// The block source of a RecordQueue, which allocates from the recording's budget. Call it with the
// recorder's mutex held.
struct LogBlocks {
  using Handle = std::shared_ptr<Block>;

  Handle acquire(size_t min_bytes, Purpose purpose = Purpose::kOrdinary);

  Recording* recording;
  uint32_t thread, tid;
  uint64_t sequence = 0;
  size_t filled_bytes = 0;
};

using RecordQueue = AppendOnlyQueue<Word, LogBlocks>;

// Tells which of a thread's tasks is running, for events that arrive through the C API. The layer
// that knows about tasks installs one on each thread that has run any.
class TrackSelector {
 public:
  // May run with the recorder's mutex held.
  virtual ~TrackSelector() = default;

  // Switches `log` to the track of the task that the calling thread is running.
  virtual void select_track(ThreadLog& log) = 0;
};

// If set, each thread that records calls this every so often, from its slow path, with no lock
// held. It must not write to the thread's log.
inline constinit std::atomic<void (*)(ThreadLog&)> g_now_and_then{nullptr};

// Only the thread that owns a log may call it. No method throws, and none waits for I/O except to
// get a new block. A record that cannot be stored is counted as lost.
class ThreadLog : public tickline_cursor {
 public:
  ThreadLog(std::shared_ptr<Recording> recording, uint32_t thread);

  // Records a begin, an end or a mark that has only a name.
  [[gnu::always_inline]] void put(Tag tag, NameId name) noexcept {
    Ticks now = clock::counter();
    if (now - base_ticks < window_ticks && queue_.room()) [[likely]] {
      publish(queue_.claim_unsafe(1), short_record(tag, name, now - base_ticks));
    } else {
      put_slow(tag, name, now);
    }
  }

  [[gnu::always_inline]] void begin_operator(NameId name, NameId arguments,
                                             int64_t sequence) noexcept {
    Ticks now = clock::counter();
    bool ready = now - base_ticks < window_ticks && queue_.room() >= 2;
    if (ready || prepare(Role::kOpens, name, 2, now)) [[likely]] {
      Word* slot = queue_.claim_unsafe(2);
      slot[1] = static_cast<Word>(sequence + 1) << kSequenceShift | arguments;
      publish(slot, short_record(Tag::kBeginOperator, name, now - base_ticks));
    }
  }

  // Begins a span at an earlier time. It is read as no earlier than this log's previous event.
  void begin_since(NameId name, Ticks since) noexcept;

  // Returns whether the record was stored.
  bool put(Op op, NameId name, std::initializer_list<int64_t> values,
           std::string_view text = {}) noexcept;

  // Returns the id cached at `site`, or kNoName if it was not cached during this recording.
  NameId cached_name(const NameSite& site) const {
    uint64_t cached = __atomic_load_n(&site, __ATOMIC_ACQUIRE);
    return cached >> 32 == recording_number ? static_cast<NameId>(cached) : kNoName;
  }

  void cache_name(NameSite& site, NameId id) const {
    __atomic_store_n(&site, uint64_t{recording_number} << 32 | id, __ATOMIC_RELEASE);
  }

  NameId cache_name_slow(NameSite& site, Kind kind, std::string_view text) noexcept;

  // Returns the id of a name that has no NameSite. It is looked up by its text, because addresses
  // get reused.
  NameId name(Kind kind, std::string_view text) noexcept;

  TrackId track() const { return current_track; }

  void switch_to(TrackId track) {
    if (track != current_track) leave_fast_path();
    current_track = track;
  }

  // Sends the next record through the slow path, which checks the recording's state again.
  void leave_fast_path() { window_ticks = 0; }

  Recording& recording() const { return *recording_; }
  uint32_t recording_id() const { return recording_number; }
  uint32_t thread() const { return thread_; }

  // Stops the CPU clock of the task that was running, and starts this one, if it is not null.
  void switch_task_clock(std::shared_ptr<std::atomic<int64_t>> clock);

  // Null until the thread has run a task.
  TrackSelector* track_selector() const { return track_selector_.get(); }
  void set_track_selector(std::unique_ptr<TrackSelector> selector) {
    track_selector_ = std::move(selector);
    is_plain = !track_selector_ && clock::g_source == clock::Source::kCycles;
  }

  // A few bytes in which the layer above keeps its own state for this thread and this recording.
  // They start as zeros. They are stored in the log because a second thread-local variable would
  // cost every event a call to __tls_get_addr.
  template <class State>
  State& client_state() {
    static_assert(std::is_trivial_v<State>);
    static_assert(sizeof(State) <= sizeof(ClientBytes) && alignof(State) <= alignof(ClientBytes));
    return *std::launder(reinterpret_cast<State*>(client_bytes_.bytes));
  }

 private:
  friend class Recording;

  struct alignas(uint64_t) ClientBytes {
    std::byte bytes[16];
  };

  // An open span that was left out, or that began while such a span was open. These are tracked so
  // that each end is stored only if its begin was.
  struct Pending {
    TrackId track;
    NameId name;
    bool stored;
  };

  struct RecentName {
    std::string text;
    Kind kind;
    NameId id = kNoName;
  };

  // Gives the log of a thread that has exited to the calling thread, whose number is `thread`.
  void take_over(uint32_t thread);
  size_t thread_record_words() const { return 4 + (name_.size() + 7) / 8; }
  void write_thread_record();  // the caller must have checked that there is room

  [[gnu::noinline]] void put_slow(Tag tag, NameId name, Ticks now) noexcept;
  [[gnu::noinline]] bool put_slow(LongRecord record, Ticks now) noexcept;
  bool needs_record_id(Role role, NameId name) const;
  bool prepare(Role role, NameId name, size_t words, Ticks& now) noexcept;
  bool admit(Role role, NameId name, size_t words);
  bool begin_was_stored(NameId name);
  bool make_room(size_t words, Purpose purpose);
  void rebase(Ticks& now);

  ClientBytes client_bytes_{};
  std::unique_ptr<TrackSelector> track_selector_;
  RecordQueue queue_;

  Ticks base_lifetime_ = 0;
  // Whether the current owner has recorded anything. Other threads read this when they name it.
  std::atomic<bool> has_events_ = false;
  Ticks shift_ = 0;  // from the counter to ticks, for as long as the base lasts
  TrackId written_track_ = 0;
  const uint32_t number_;  // the number of the first thread that used this log
  uint32_t thread_, tid_;
  bool out_of_room_ = false;
  std::string name_;
  std::optional<std::string> catalogued_name_;
  std::shared_ptr<std::atomic<int64_t>> task_clock_;
  int64_t task_time_offset_ = 0;  // the thread's CPU time minus the running task's
  std::vector<Pending> pending_;
  std::vector<RecentName> recent_names_;
  size_t misses_ = 0;  // since recent_names_ last grew
  // Keeps the current block's addresses valid if the recording stops in the middle of a write.
  std::shared_ptr<Pages> pinned_;
  std::shared_ptr<Recording> recording_;
};

}  // namespace tickline
