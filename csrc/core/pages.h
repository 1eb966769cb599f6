#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tickline {

inline constexpr size_t kHugePageBytes = 2 << 20;
inline constexpr size_t kPageAlignment = 64;  // the least that any Pages has

size_t page_bytes();

// A run of memory that never moves. The factories return null, with errno set, on failure.
class Pages {
 public:
  // Zeroed. Small runs come from the heap, and large ones are huge pages where allowed.
  static std::unique_ptr<Pages> anonymous(size_t bytes);

  // Shared with the file or, given -1, with forked children only.
  static std::unique_ptr<Pages> shared(int file, uint64_t offset, size_t bytes);

  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // Lets go of the contents and of any file, but keeps the addresses valid for a late writer.
  void discard();

 private:
  Pages(void* data, size_t size, bool mapped)
      : data_(static_cast<std::byte*>(data)), size_(size), mapped_(mapped) {}

  std::byte* data_;
  size_t size_;
  bool mapped_;
};

}  // namespace tickline
