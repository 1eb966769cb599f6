// Allocates a recording's blocks, in anonymous memory or in a mapped file that survives a crash.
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

  // The space after the header. AppendOnlyQueue requires these two methods.
  std::byte* data() const { return pages->data() + sizeof(BlockHeader); }
  size_t size() const { return header.bytes - sizeof(BlockHeader); }
  std::span<const Word> words() const {
    return {reinterpret_cast<const Word*>(data()), size() / sizeof(Word)};
  }

  // Stopping does not wait for writers, so a writer holds its own reference to the pages that it is
  // writing. If one still does, drop the contents but leave the addresses valid.
  void release_pages() {
    if (pages.use_count() > 1) pages->discard();
    pages.reset();
  }

  BlockHeader header{};
  std::shared_ptr<Pages> pages;  // in a file, unmapped as soon as the block is full
  uint64_t offset = 0;           // in the file
  EventCounts events;            // counted when the block is full, if it may be overwritten later
};

// Why a block is needed. The ends of spans may use space that is refused to other records, so that
// open spans can still be closed.
enum class Purpose { kOrdinary, kClosing };

// A file lock that tells readers that the file's writer is alive. It is held through a mapping
// instead of a descriptor, so the program cannot close it and forked children do not inherit it.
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
  // With an empty path, blocks are kept in memory. Throws std::system_error if the file cannot be
  // created. An existing file is never replaced.
  BlockStore(const std::string& path, const CaptureHeader& header);

  CaptureHeader& header() const { return *reinterpret_cast<CaptureHeader*>(header_->data()); }
  size_t smallest_block() const;
  const std::shared_ptr<OwnFile>& file() const { return file_; }  // null if kept in memory

  // Returns a zeroed block of `header.bytes` bytes, or null with errno set.
  std::shared_ptr<Block> allocate(BlockHeader header, Purpose purpose);

  // Call when nothing more will be written to the block.
  void seal(Block& block);

  // Discards a sealed block's events, so that its memory or its space in the file can be reused.
  void recycle(std::shared_ptr<Block> block);

  // Stops using the file and leaves it as it is. Later updates to the header do not reach it.
  void detach();

  // Truncates the spare space at the end of the file.
  void trim();

 private:
  bool map_in_file(Block& block, Purpose purpose);
  void release_recycled();

  std::shared_ptr<OwnFile> file_;
  std::unique_ptr<WritersLock> lock_;
  std::unique_ptr<Pages> header_;
  uint64_t end_ = 0;
  std::multimap<size_t, uint64_t> vacant_;  // offsets, by size
  // The block that was discarded last. Its pages are kept, since a ring needs another at once.
  std::shared_ptr<Block> recycled_;
};

}  // namespace tickline
