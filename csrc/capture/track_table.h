// The tracks of a decoded trace: one for each thread, task and device stream that has an event.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "capture/capture.h"
#include "capture/catalog.h"
#include "capture/thread_list.h"

namespace tickline {

struct TrackInfo {
  enum Type { kThread, kTask, kStream };

  size_t capture;  // the index of the capture that the track comes from
  Type type;
  int64_t id;  // a tid, or a stream's id
  int64_t device;
  std::string name;
};

// Numbers tracks in the order in which they are first asked for, and finds their names. The decoder
// tells it which capture and which thread it is reading.
class TrackTable {
 public:
  const std::vector<TrackInfo>& all() const { return tracks_; }

  struct Thread {
    uint32_t number = 0;  // the recording's own
    uint32_t tid = 0;     // the operating system's
    std::string name;
  };

  // `capture` and `catalog` must stay alive for as long as this capture's tracks are asked for.
  void add_capture(const Capture& capture, const Catalog& catalog);
  void select_capture(size_t index) { capture_index_ = index; }

  void begin_thread(uint32_t thread, uint32_t tid) { thread_ = {thread, tid, {}}; }
  void begin_thread_of_tid(uint32_t tid);  // for a thread that may have recorded nothing
  Thread& current() { return thread_; }
  const Thread& current() const { return thread_; }

  void rename_current_thread(std::string_view name);
  // Returns false if this task of the current thread has no track yet.
  bool rename_task(TrackId task, std::string_view name);
  // Call this before records are decoded a second time, which would bring back earlier names.
  void keep_names() { are_names_final_ = true; }

  // Each of these returns an index into all(), and adds the track if it is new.
  int32_t of_current_thread() { return of_thread(thread_.number, thread_.tid); }
  int32_t of_tid(int64_t tid);
  int32_t of_stream(int64_t device, int64_t stream);
  int32_t of_task(TrackId task, std::string_view name);  // of the current thread

 private:
  struct Process {
    const Capture* capture;
    const Catalog* catalog;
    std::optional<ThreadList> threads;
    std::map<uint32_t, int32_t> track_by_thread;
    std::map<std::pair<int64_t, int64_t>, int32_t> track_by_stream;
    std::unordered_map<uint64_t, int32_t> track_by_task;
  };

  Process& process() { return processes_[capture_index_]; }
  uint64_t key_of(TrackId task) const { return uint64_t{thread_.number} << 32 | task; }
  uint32_t thread_of(uint32_t tid);
  int32_t of_thread(uint32_t thread, uint32_t tid);
  std::string name_of_thread(uint32_t thread);
  int32_t add(TrackInfo::Type type, int64_t id, int64_t device, std::string name);

  std::vector<TrackInfo> tracks_;
  std::vector<Process> processes_;  // by capture
  size_t capture_index_ = 0;
  Thread thread_;
  bool are_names_final_ = false;
};

}  // namespace tickline
