#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tickline {

inline constexpr size_t kHugePageBytes = 2 << 20;
// Making a block of this size present, in memory or in a file, pauses a writer for 25 to 120
// microseconds. A larger one is hardly cheaper for each byte (benchmarks/queues.py).
inline constexpr size_t kSmallBlockBytes = 64 << 10;
inline constexpr size_t kPageAlignment = 64;  // the minimum alignment of Pages::data()

size_t page_bytes();

// The size of the next block of memory for a writer that has filled this many bytes. It is a huge
// page if the writer is likely to fill one, and those have lately been quick to get.
size_t next_block_bytes(size_t filled);

// Owns a region of memory that never moves. On failure, the factories return null with errno set.
class Pages {
 public:
  // Allocates zeroed memory. Small regions come from the heap, and multiples of a huge page use
  // huge pages.
  static std::unique_ptr<Pages> anonymous(size_t bytes);

  // Maps part of a file. If `file` is -1, the memory is shared only with forked children.
  static std::unique_ptr<Pages> shared(int file, uint64_t offset, size_t bytes);

  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Releases the contents and any file, but keeps the addresses valid for a thread that is still
  // writing.
  void discard();

 private:
  Pages(void* data, size_t size, bool mapped)
      : data_(static_cast<std::byte*>(data)), size_(size), mapped_(mapped) {}

  std::byte* data_;
  size_t size_;
  bool mapped_;
};

}  // namespace tickline
