// One process's part of a profile: its threads' logs, its interned names and its memory budget.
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

// Guards every slow path. There is only one mutex so that the fork handlers can hold it across a
// fork. Never call into Python while holding it.
std::mutex& recorder_mutex();

// This must stay plain data, because child processes read it from shared memory.
struct RecordingOptions {
  uint64_t own_bytes() const { return max_bytes - set_aside_bytes; }

  uint64_t max_bytes = uint64_t{1} << 30;
  bool overwrite = false;
  bool thread_time = false;
  uint64_t max_run_bytes = UINT64_MAX;  // for all the run's processes together
  // A process's samples are a second recording. Each leaves this much of max_bytes to the other.
  uint64_t set_aside_bytes = 0;
};

// A run is one profile across all of its processes. Their recordings share these values, and
// therefore one timeline.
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
  std::string samples_path;  // empty if the process is not sampled
};

class Recording : public std::enable_shared_from_this<Recording> {
 public:
  static constexpr uint64_t kSmallestBudget = 64 << 10;

  // With an empty `path`, records into memory. Throws std::system_error if it cannot create the
  // file.
  Recording(const RecordingOptions& options, const Run& run, std::string path, bool is_child,
            std::string samples_path = {});

  uint32_t id() const { return id_; }
  uint64_t run() const { return run_.id; }
  Ticks began() const { return began_; }
  const RecordingOptions& options() const { return options_; }
  const std::string& path() const { return path_; }
  const std::string& samples_path() const { return samples_path_; }
  bool is_in_file() const { return store_.file() != nullptr; }
  int descriptor() const;  // the capture file's descriptor, or -1

  // While paused, no span begins, but open ones still end.
  bool paused() const { return paused_.load(std::memory_order_relaxed); }
  void set_paused(bool paused) { paused_ = paused; }

  // The next four methods need no lock.
  void count_refused(Role role);
  void note_end_elsewhere();
  void note_failure(int cause);
  // Measures the clock's rate if that is due, and returns the number of ticks until the next call
  // is needed.
  Ticks calibrate(Ticks now);

  // The methods in this group lock the recorder's mutex themselves.
  NameId intern(Kind kind, std::string_view text) noexcept;
  Kind kind_of(NameId name) const;
  void name_thread(ThreadLog& log, std::string_view name) noexcept;
  // Returns the tids of the threads that have recorded nothing, whose names must be stored
  // elsewhere.
  std::vector<uint32_t> name_live_threads(const std::map<uint32_t, std::string>& names_by_tid);
  bool add_fact(std::string_view json);  // returns whether there was room for it
  void skip(uint32_t thread, Ticks start, Ticks end);
  bool note_hook(HookState state, bool traces_libraries, bool traces_imports);  // as add_fact()
  struct Growth {
    bool granted;
    bool exhausted;  // from now on, only ends will find room
  };
  Growth extend(ThreadLog& log, size_t words, Purpose purpose);

  // For the methods in this group, the caller must hold the recorder's mutex.
  // Gives the recording the count of the bytes in all the blocks of its run.
  void join_budget(std::atomic<int64_t>& run_bytes) { run_bytes_ = &run_bytes; }
  std::shared_ptr<ThreadLog> open_log();
  void finish_log(ThreadLog& log);
  std::shared_ptr<Block> allocate_block(BlockHeader header, size_t min_bytes, size_t filled,
                                        Purpose purpose);
  Contents snapshot();
  Contents close();
  // Frees everything without touching the file, which in a forked child belongs to the parent.
  void abandon();

 private:
  struct Hash {
    using is_transparent = void;
    size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
  };
  using Names = std::unordered_map<std::string, NameId, Hash, std::equal_to<>>;

  bool write_to_catalog(const LongRecord& record, size_t other_bytes = 0);
  void set_name(ThreadLog& log, std::string_view name);
  size_t block_bytes_after(size_t filled) const;
  uint64_t share() const;
  void count_block_bytes(int64_t change);
  bool evict_until_fits(size_t bytes);
  void seal(ThreadLog& log, Block& block);
  void overwrite_oldest();

  const uint32_t id_;
  const RecordingOptions options_;
  const Run run_;
  const Ticks began_;  // which in a child process is after the run did
  const std::string path_, samples_path_;
  std::atomic<bool> paused_{false};
  BlockStore store_;

  bool closed_ = false;
  uint64_t budget_;  // lowered from max_bytes if the system refuses more space
  uint64_t used_ = 0;
  int64_t block_bytes_ = 0;
  std::atomic<int64_t>* run_bytes_ = nullptr;
  uint64_t catalog_bytes_ = 0;
  RecordQueue catalog_;
  std::map<Kind, Names> names_;
  std::vector<Kind> kinds_;  // the kind of each name, indexed by id minus kFirstName
  NameId next_name_ = kFirstName;
  uint32_t next_thread_ = kCatalogThread + 1;
  std::map<uint32_t, std::shared_ptr<ThreadLog>> logs_;
  std::map<uint32_t, ThreadLog*> live_by_tid_;
  // The logs of threads that have exited. A new thread takes one over and fills its last block, so
  // that a short-lived thread does not use up a whole block.
  std::vector<uint32_t> idle_;
  uint64_t idle_bytes_ = 0;
  std::deque<uint32_t> sealed_;  // the log of each full block, oldest first, when overwriting
};

}  // namespace tickline
