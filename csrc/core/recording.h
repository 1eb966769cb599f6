// One process's share of a profile: its threads' logs, its names and its budget.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/block_store.h"
#include "core/thread_log.h"

namespace tickline {

// Guards every slow path. There is only one, so that a fork can hold it. Never call into Python
// while holding it.
std::mutex& recorder_mutex();

// Plain data, since child processes read it from shared memory.
struct RecordingOptions {
  uint64_t max_bytes = uint64_t{1} << 30;
  bool overwrite = false;
  bool thread_time = false;
};

// What the recordings of one run have in common, so that they share a timeline.
struct Run {
  static Run begin();

  uint64_t id;
  clock::Source clock;
  clock::Anchor start;
  int64_t start_unix_ns;
};

// A recording's contents up to `cutoff`: blocks in memory, or a file.
struct Contents {
  CaptureHeader header;
  Ticks cutoff;
  std::vector<std::shared_ptr<Block>> blocks;
  std::shared_ptr<OwnFile> file;
};

class Recording : public std::enable_shared_from_this<Recording> {
 public:
  static constexpr uint64_t kSmallestBudget = 64 << 10;

  // An empty `path` means memory. Throws std::system_error if the file cannot be made.
  Recording(const RecordingOptions& options, const Run& run, std::string path, bool is_child);

  uint32_t id() const { return id_; }
  uint64_t run() const { return run_.id; }
  const RecordingOptions& options() const { return options_; }
  const std::string& path() const { return path_; }
  int descriptor() const;  // of its file, or -1

  // While paused, no span begins, but open ones still end.
  bool paused() const { return paused_.load(std::memory_order_relaxed); }
  void set_paused(bool paused) { paused_ = paused; }

  // These need no lock.
  void count_refused(Role role);
  void note_end_elsewhere();
  void note_failure(int cause);
  // Measures the clock's rate, and returns for how many ticks that measurement will do.
  Ticks calibrate(Ticks now);

  // These take the mutex.
  NameId intern(Kind kind, std::string_view text) noexcept;
  Kind kind_of(NameId name) const;
  void name_thread(ThreadLog& log, std::string_view name) noexcept;
  void name_live_threads(const std::map<uint32_t, std::string>& names_by_tid);
  void add_fact(std::string_view json);
  void skip(uint32_t thread, Ticks start, Ticks end);
  struct Growth {
    bool granted;
    bool exhausted;  // from now on, only ends will find room
  };
  Growth extend(ThreadLog& log, size_t words, Purpose purpose);

  // These want the mutex held.
  std::shared_ptr<ThreadLog> open_log();
  void finish_log(ThreadLog& log);
  std::shared_ptr<Block> grant(BlockHeader header, size_t min_bytes, size_t wanted,
                               Purpose purpose);
  Contents snapshot();
  Contents close();
  void abandon();  // in a forked child, whose copy must not touch the parent's file

 private:
  struct Hash {
    using is_transparent = void;
    size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
  };
  using Names = std::unordered_map<std::string, NameId, Hash, std::equal_to<>>;

  bool catalog(const LongRecord& record, size_t other_bytes = 0);
  void set_name(ThreadLog& log, std::string_view name);
  bool fits(size_t bytes);
  void seal(ThreadLog& log, Block& block);
  void overwrite_oldest();

  const uint32_t id_;
  const RecordingOptions options_;
  const Run run_;
  const std::string path_;
  std::atomic<bool> paused_{false};
  BlockStore store_;

  bool closed_ = false;
  uint64_t budget_;  // less than max_bytes once the system has refused more
  uint64_t used_ = 0;
  uint64_t catalog_bytes_ = 0;
  RecordQueue catalog_;
  std::map<Kind, Names> names_;
  std::vector<Kind> kinds_;  // of each name, from kFirstName
  NameId next_name_ = kFirstName;
  uint32_t next_thread_ = kCatalogThread + 1;
  std::map<uint32_t, std::shared_ptr<ThreadLog>> logs_;
  std::map<uint32_t, ThreadLog*> live_by_tid_;
  // The logs of threads that have ended, whose last blocks new threads go on to fill. Else each
  // short thread would take a whole block.
  std::vector<uint32_t> idle_;
  uint64_t idle_bytes_ = 0;
  std::deque<uint32_t> sealed_;  // the log of each full block, oldest first, when overwriting
};

}  // namespace tickline
