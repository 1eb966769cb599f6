#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

namespace tickline {

// A growing array of plain values that NumPy can adopt without a copy.
//
// Unlike std::vector, it never needs memory for two copies of itself, because realloc moves a large
// array by remapping its pages. Large columns ask for huge pages, because page faults are the main
// cost of filling them.
template <class T>
class Column {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Column() = default;
  Column(Column&& other) noexcept { swap(other); }
  Column& operator=(Column&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Column() { std::free(data_); }

  void push_back(T value) {
    if (size_ == capacity_) [[unlikely]] {
      reserve(std::max<size_t>(64, 2 * capacity_));
    }
    data_[size_++] = value;
  }

  void append(std::span<const T> values) {
    if (values.empty()) return;
    if (values.size() > capacity_ - size_) reserve(std::max(size_ + values.size(), 2 * capacity_));
    std::memcpy(data_ + size_, values.data(), values.size_bytes());
    size_ += values.size();
  }

  [[gnu::noinline]] void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    void* grown = std::realloc(data_, capacity * sizeof(T));
    if (!grown) throw std::bad_alloc();
    data_ = static_cast<T*>(grown);
    capacity_ = capacity;
    ask_for_huge_pages();
  }

  // A caller may write up to room() elements past the end, and then add them with extend_unsafe().
  size_t room() const { return capacity_ - size_; }
  void extend_unsafe(size_t count) { size_ += count; }

  void truncate(size_t size) { size_ = std::min(size, size_); }

  // Gives up ownership of the array. The caller must free it with std::free.
  T* release() {
    size_ = capacity_ = 0;
    return std::exchange(data_, nullptr);
  }

  size_t size() const { return size_; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }

 private:
  void swap(Column& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  void ask_for_huge_pages() {
#ifdef MADV_HUGEPAGE
    constexpr size_t kPage = 4096, kHugePage = 2 << 20;
    size_t bytes = capacity_ * sizeof(T), skew = reinterpret_cast<size_t>(data_) % kPage;
    // Advise whole pages, from the first. Advising only part of a mapping would split it, and
    // realloc could then no longer remap it.
    char* first_page = reinterpret_cast<char*>(data_) - skew;
    if (bytes >= kHugePage) madvise(first_page, bytes + skew, MADV_HUGEPAGE);
#endif
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace tickline
