// Where a recording's blocks come from: anonymous memory, or a mapped file that outlives a crash.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/own_file.h"
#include "core/pages.h"
#include "core/record.h"

namespace tickline {

struct Block {
  ~Block() { release_pages(); }

  // The part after the header, as AppendOnlyQueue wants it.
  std::byte* data() const { return pages->data() + sizeof(BlockHeader); }
  size_t size() const { return header.bytes - sizeof(BlockHeader); }
  std::span<const Word> words() const {
    return {reinterpret_cast<const Word*>(data()), size() / sizeof(Word)};
  }

  // A writer pins the pages that it writes to, since a stop does not wait for it.
  void release_pages() {
    if (pages.use_count() > 1) pages->discard();
    pages.reset();
  }

  BlockHeader header{};
  std::shared_ptr<Pages> pages;  // of a file, only until the block is full
  uint64_t offset = 0;           // in the file
  EventCounts events;            // counted when full, if it may be overwritten
};

// Ends are granted room that other records are refused, so that open spans can still close.
enum class Purpose { kOrdinary, kClosing };

// Tells readers that a file's writer is alive. A mapping holds the lock, and no descriptor, so the
// program cannot close it and forked children do not inherit it.
class WritersLock {
 public:
  explicit WritersLock(const std::string& path);
  WritersLock(const WritersLock&) = delete;
  WritersLock& operator=(const WritersLock&) = delete;
  ~WritersLock();

 private:
  const pid_t process_;
  void* mapping_;
};

// Not thread-safe, except for the header's changing fields, which are updated atomically.
class BlockStore {
 public:
  // An empty path means memory. Throws std::system_error; never replaces a file.
  BlockStore(const std::string& path, const CaptureHeader& header);

  CaptureHeader& header() const { return *reinterpret_cast<CaptureHeader*>(header_->data()); }
  size_t smallest_block() const;
  const std::shared_ptr<OwnFile>& file() const { return file_; }  // null in memory

  // A zeroed block of `header.bytes`, or null with errno set.
  std::shared_ptr<Block> allocate(BlockHeader header, Purpose purpose);

  // Nothing more will be written to this block.
  void seal(Block& block);

  // This sealed block's events are to be forgotten.
  void recycle(const Block& block);

  // Leaves the file as it is. Late updates to the header no longer reach it.
  void detach();

  // Gives back the file's spare room.
  void trim();

 private:
  bool place(Block& block, Purpose purpose);

  std::shared_ptr<OwnFile> file_;
  std::unique_ptr<WritersLock> lock_;
  std::unique_ptr<Pages> header_;
  uint64_t end_ = 0;
  std::multimap<size_t, uint64_t> vacant_;  // offsets, by size
};

}  // namespace tickline
