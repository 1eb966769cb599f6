// The tracks of a decoded trace: one for each thread, task and device stream that has an event.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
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

  // `capture` and `catalog` must stay alive for as long as this capture's tracks are asked for.
  void begin_capture(size_t index, const Capture& capture, const Catalog& catalog);

  // `thread` is the recording's number for the thread, and `tid` is the operating system's.
  void begin_thread(uint32_t thread, uint32_t tid);
  void begin_thread_of_tid(uint32_t tid);  // for a thread that may have recorded nothing
  uint32_t current_thread() const { return thread_; }

  void rename_current_thread(std::string_view name);
  void rename(int32_t track, std::string_view name) { tracks_[track].name = name; }

  // Each of these returns an index into all(), and adds the track if it is new.
  int32_t of_current_thread() { return of_thread(thread_, tid_); }
  int32_t of_tid(int64_t tid);
  int32_t of_stream(int64_t device, int64_t stream);

  // Adds a track for a task of the current thread.
  int32_t add_task(std::string name);

 private:
  uint32_t thread_of(uint32_t tid);
  int32_t of_thread(uint32_t thread, uint32_t tid);
  std::string name_of_thread(uint32_t thread) const;
  int32_t add(TrackInfo::Type type, int64_t id, int64_t device, std::string name);

  std::vector<TrackInfo> tracks_;

  // The state of the current capture.
  size_t capture_index_ = 0;
  const Capture* capture_ = nullptr;
  const Catalog* catalog_ = nullptr;
  std::optional<ThreadList> threads_;
  std::map<uint32_t, int32_t> track_by_thread_;
  std::map<std::pair<int64_t, int64_t>, int32_t> track_by_stream_;

  // The state of the current thread.
  uint32_t thread_ = 0, tid_ = 0;
  std::string thread_name_;
};

}  // namespace tickline
