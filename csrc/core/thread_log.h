// One thread's records in one recording: the write path.
#pragma once

#include <atomic>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/append_only_queue.h"
#include "core/block_store.h"
#include "core/record.h"

namespace tickline {

class Recording;
class ThreadLog;

// Remembers a name's id at its place of use, for as long as one recording lasts.
// It is [recording: 32][name: 32], starts at 0, and is shared by threads.
using NameSite = uint64_t;

// Asks the recording for a queue's blocks. Call with the recorder's mutex held.
struct LogBlocks {
  using Handle = std::shared_ptr<Block>;

  Handle acquire(size_t min_bytes, Purpose purpose = Purpose::kOrdinary);

  Recording* recording;
  uint32_t thread, tid;
  uint64_t sequence = 0;
  size_t last_bytes = 0;
};

using RecordQueue = AppendOnlyQueue<Word, LogBlocks>;

// Only its own thread may call it. No method throws, waits for I/O other than a new block's, or
// fails: what cannot be stored is counted.
class ThreadLog {
 public:
  ThreadLog(std::shared_ptr<Recording> recording, uint32_t thread);

  // A begin, an end or a mark with nothing but a name.
  [[gnu::always_inline]] void put(Tag tag, NameId name) noexcept {
    Ticks now = clock::now();
    if (now - base_ < window_ && queue_.room()) [[likely]] {
      publish(queue_.claim_unsafe(1), short_record(tag, name, now - base_));
    } else {
      put_slow(tag, name, now);
    }
  }

  [[gnu::always_inline]] void begin_operator(NameId name, NameId arguments,
                                             int64_t sequence) noexcept {
    Ticks now = clock::now();
    bool ready = now - base_ < window_ && queue_.room() >= 2;
    if (ready || prepare(Role::kOpens, name, 2, now)) [[likely]] {
      Word* slot = queue_.claim_unsafe(2);
      slot[1] = static_cast<Word>(sequence + 1) << 24 | arguments;
      publish(slot, short_record(Tag::kBeginOperator, name, now - base_));
    }
  }

  // Returns whether the record was stored.
  bool put(Op op, NameId name, std::initializer_list<int64_t> values,
           std::string_view text = {}) noexcept;

  // The id cached at `site`, or kNoName if that is not this recording's.
  NameId cached_name(const NameSite& site) const {
    uint64_t cached = __atomic_load_n(&site, __ATOMIC_ACQUIRE);
    return cached >> 32 == recording_id_ ? static_cast<NameId>(cached) : kNoName;
  }

  void cache_name(NameSite& site, NameId id) const {
    __atomic_store_n(&site, uint64_t{recording_id_} << 32 | id, __ATOMIC_RELEASE);
  }

  NameId cache_name_slow(NameSite& site, Kind kind, std::string_view text) noexcept;

  // For a name with no fixed place of use. It is found by content, as addresses get reused.
  NameId name(Kind kind, std::string_view text) noexcept;

  TrackId track() const { return track_; }

  void switch_to(TrackId track) {
    if (track != track_) leave_fast_path();
    track_ = track;
  }

  // Makes the next record look at the recording's state again.
  void leave_fast_path() { window_ = 0; }

  Recording& recording() const { return *recording_; }
  uint32_t recording_id() const { return recording_id_; }
  uint32_t thread() const { return thread_; }

  // Stops the CPU clock of the task that was running, and starts this one, if it is not null.
  void switch_task_clock(std::shared_ptr<std::atomic<int64_t>> clock);

  // The recorder's: the epoch in which this log was last found to be current.
  uint64_t epoch = 0;

  // The bindings': what they last saw of the thread's Python state.
  uint64_t context_version = UINT64_MAX;
  uint32_t muted_calls = 0;  // while above 0, Python calls are not recorded
  struct TaskHint {
    uintptr_t context;
    TrackId track;
  };
  std::vector<TaskHint> task_hints;
  uint32_t naming_attempts = 0;

 private:
  friend class Recording;

  // An open span that began while some span was being left out.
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

  // For a log whose thread has ended: makes it the calling thread's, under this number.
  void take_over(uint32_t thread);
  size_t thread_record_words() const { return 4 + (name_.size() + 7) / 8; }
  void write_thread_record();  // in room that the caller has checked

  [[gnu::noinline]] void put_slow(Tag tag, NameId name, Ticks now) noexcept;
  [[gnu::noinline]] bool put_slow(LongRecord record, Ticks now) noexcept;
  bool needs_record_id(Role role, NameId name) const;
  bool prepare(Role role, NameId name, size_t words, Ticks& now) noexcept;
  bool admit(Role role, NameId name, size_t words);
  bool began_in_log(NameId name);
  bool make_room(size_t words, Purpose purpose);
  void rebase(Ticks now);

  Ticks base_ = 0;
  Ticks window_ = 0;  // the fast path is good for this long after base_; 0 closes it
  uint32_t recording_id_;
  TrackId track_ = 0;
  RecordQueue queue_;

  Ticks base_lifetime_ = 0;
  TrackId written_track_ = 0;
  const uint32_t number_;  // that of its first thread
  uint32_t thread_, tid_;
  bool out_of_room_ = false;
  std::string name_;
  std::optional<std::string> catalogued_name_;
  std::shared_ptr<std::atomic<int64_t>> task_clock_;
  int64_t task_time_offset_ = 0;  // the thread's time on the CPU, less the running task's
  std::vector<Pending> pending_;
  std::vector<RecentName> recent_names_;
  size_t misses_ = 0;  // since that last grew
  std::shared_ptr<Pages> pinned_;
  std::shared_ptr<Recording> recording_;
};

}  // namespace tickline
