// One process's recording, ready to be read: from memory, or from a file in any state.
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

// Whether this is the file of a child process that no longer writes it. Reads only its header.
bool is_of_ended_child(const std::string& path);

class Capture {
 public:
  struct Entry {
    BlockHeader header;
    std::shared_ptr<Block> in_memory;
    uint64_t offset;
    std::unique_ptr<std::vector<Word>> copy;
  };

  // Both throw CaptureError. The file may be deleted afterwards.
  explicit Capture(Contents contents);
  explicit Capture(const std::string& path);

  const CaptureHeader& header() const { return header_; }

  // By thread and then in order, so the catalog's come first.
  const std::vector<Entry>& blocks() const { return blocks_; }

  // A block's records, which may lie in `buffer`; nothing if it has been overwritten meanwhile.
  std::optional<std::span<const Word>> read(size_t index, std::vector<Word>& buffer) const;

  // Whether a process was still writing the file when it was opened.
  bool is_live() const { return is_live_; }

  // Later records are ignored.
  Ticks cutoff() const { return cutoff_; }
  void cut_at(Ticks ticks) { cutoff_ = std::min(cutoff_, ticks); }

  // Whether its process ended without a stop, so that its last record is all we know of its end.
  bool is_cut_short() const { return is_cut_short_; }

  // For a child that is still running when its parent stops: records the stop in its file.
  void mark_stopped(const std::string& path, Ticks stop);

  EventCounts count_events() const;
  uint64_t bytes() const;
  uint64_t unreadable_bytes() const { return unreadable_bytes_; }

 private:
  void read_file();
  void list_blocks();
  void load_blocks();
  bool read_exactly(void* to, size_t bytes, uint64_t offset) const;

  CaptureHeader header_{};
  Ticks cutoff_ = UINT64_MAX;
  bool is_cut_short_ = false;
  bool is_live_ = false;
  uint64_t unreadable_bytes_ = 0;
  std::vector<Entry> blocks_;
  std::shared_ptr<OwnFile> file_;  // null once every block is in memory
};

}  // namespace tickline
