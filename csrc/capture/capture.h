// Reads one process's recording, from memory or from a file that may be live, finished or damaged.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/recording.h"

namespace tickline {

// The message says what is wrong with the file, without naming it.
struct CaptureError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A capture file that a process has only just created, and that holds nothing yet.
struct EmptyCapture : CaptureError {
  EmptyCapture() : CaptureError("it is empty") {}
};

// Whether `path` is the capture file of a child process that is no longer writing to it. Only the
// header is read.
bool is_of_ended_child(const std::string& path);

class Capture {
 public:
  struct Entry {
    BlockHeader header;
    std::shared_ptr<Block> in_memory;
    uint64_t offset;
    std::unique_ptr<std::vector<Word>> copy;
  };

  // Both throw CaptureError, and open the process's samples too. The files may be deleted
  // afterwards.
  explicit Capture(Contents contents);
  explicit Capture(const std::string& path);

  const CaptureHeader& header() const { return header_; }

  // Null if the process was not sampled, or if samples_problem() says why that file is unreadable.
  const std::shared_ptr<Capture>& samples() const { return samples_; }
  const std::string& samples_problem() const { return samples_problem_; }

  // The blocks are sorted by thread and then by sequence number, so the catalog's blocks come
  // first.
  const std::vector<Entry>& blocks() const { return blocks_; }

  // Returns a block's records, which may be stored in `buffer`. Returns nothing if the block has
  // been overwritten since it was listed.
  std::optional<std::span<const Word>> read(size_t index, std::vector<Word>& buffer) const;

  // Whether a process was still writing the file when it was opened.
  bool is_live() const { return is_live_; }

  // Records after this time are ignored.
  Ticks cutoff() const { return cutoff_; }
  void cut_at(Ticks ticks) { cutoff_ = std::min(cutoff_, ticks); }

  // If the file was being recorded into, cuts it at the time when it was opened. A writer measures
  // the clock's rate only up to its last event, so another process of its run may know it better.
  void cut_at_present(double ns_per_tick);

  // Whether the process ended without stopping the recording. Its last record is then the only
  // evidence of when it ended.
  bool is_cut_short() const { return is_cut_short_; }

  // Writes the stop time into the file of a child that was still running when its parent stopped.
  void mark_stopped(const std::string& path, Ticks stop);

  EventCounts count_events() const;
  uint64_t bytes() const;
  uint64_t unreadable_bytes() const { return unreadable_bytes_; }

 private:
  void open_samples(const std::string& path);
  void read_file();
  void list_blocks();
  void load_blocks();
  bool read_exactly(void* to, size_t bytes, uint64_t offset) const;

  CaptureHeader header_{};
  Ticks cutoff_ = UINT64_MAX;
  std::optional<int64_t> recording_for_ns_;  // when the file was opened
  bool is_cut_short_ = false;
  bool is_live_ = false;
  uint64_t unreadable_bytes_ = 0;
  std::vector<Entry> blocks_;
  std::shared_ptr<OwnFile> file_;  // null once every block is in memory
  std::shared_ptr<Capture> samples_;
  std::string samples_problem_;
};

}  // namespace tickline
