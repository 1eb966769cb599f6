// An append-only sequence, for a single writer on a hot path.
//
// std::vector copies everything when it grows, and std::deque allocates every 512 bytes. Here an
// append is a comparison and a store, and elements never move. A block's pages are faulted in at
// one go, because page faults cost more than the stores do (benchmarks/queues.py).
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <iterator>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "core/pages.h"

namespace tickline {

// The default source of blocks. A source's `acquire` returns a pointer-like handle with data() and
// size(), or an empty handle to refuse. The queue releases a block by destroying its handle.
class GrowingBlocks {
 public:
  using Handle = std::unique_ptr<Pages>;

  Handle acquire(size_t min_bytes) {
    size_t bytes = std::max({min_bytes, kFirstBytes, next_block_bytes(filled_)});
    filled_ += bytes;
    return Pages::anonymous(bytes);
  }

 private:
  static constexpr size_t kFirstBytes = 2 << 10;

  size_t filled_ = 0;
};

template <class T, class Source = GrowingBlocks>
class AppendOnlyQueue {
  static_assert(alignof(T) <= kPageAlignment);

 public:
  using Handle = typename Source::Handle;

  template <class Value>
  class Iterator;
  using iterator = Iterator<T>;
  using const_iterator = Iterator<const T>;

  AppendOnlyQueue() = default;
  explicit AppendOnlyQueue(Source source) : source_(std::move(source)) {}
  AppendOnlyQueue(const AppendOnlyQueue&) = delete;
  AppendOnlyQueue& operator=(const AppendOnlyQueue&) = delete;
  ~AppendOnlyQueue() { clear(); }

  // Throws std::bad_alloc if the source refuses a block.
  template <class... Args>
  T& emplace(Args&&... args) {
    if (next() == limit() && !grow(1)) [[unlikely]] {
      throw std::bad_alloc();
    }
    T* slot = next();
    std::construct_at(slot, std::forward<Args>(args)...);
    next() = slot + 1;
    return *slot;
  }

  // The number of elements that still fit in the newest block.
  size_t room() const { return limit() - next(); }

  // Returns `count` adjacent uninitialised slots. The caller must have checked room(), and may fill
  // them in any order.
  T* claim_unsafe(size_t count) {
    static_assert(std::is_trivial_v<T>);
    return std::exchange(next(), next() + count);
  }

  // The next free slot and the end of its block, for a writer that cannot include this file.
  T** position() { return position_; }

  // Starts a block with room for at least `count` elements. `hints` are passed to the source.
  template <class... Hints>
  [[gnu::noinline]] bool grow(size_t count, Hints... hints) {
    Handle handle = source_.acquire(count * sizeof(T), hints...);
    if (!handle) return false;
    T* first = reinterpret_cast<T*>(handle->data());
    T* last = first + handle->size() / sizeof(T);
    if (!blocks_.empty()) blocks_.back().last = next();
    blocks_.push_back({std::move(handle), first, nullptr});
    next() = first;
    limit() = last;
    return true;
  }

  Source& source() { return source_; }

  size_t size() const {
    size_t total = 0;
    for (size_t block = 0; block < blocks_.size(); ++block) {
      total += end_of(block) - blocks_[block].first;
    }
    return total;
  }

  bool empty() const { return begin() == end(); }

  void clear() {
    if constexpr (!std::is_trivially_destructible_v<T>) std::destroy(begin(), end());
    blocks_.clear();
    next() = limit() = nullptr;
  }

  iterator begin() { return {this, 0}; }
  iterator end() { return {}; }
  const_iterator begin() const { return {this, 0}; }
  const_iterator end() const { return {}; }

  // The next three methods do not touch the write position. Another thread may therefore call them
  // while the writer appends, provided that it holds the same lock as callers of grow().
  size_t block_count() const { return blocks_.size(); }
  const Handle& block(size_t index) const { return blocks_[index].handle; }

  // If the oldest block is also the newest, the caller must keep its memory valid for as long as
  // the writer may use it.
  Handle take_oldest_block_unsafe() {
    static_assert(std::is_trivial_v<T>);
    Handle handle = std::move(blocks_.front().handle);
    blocks_.pop_front();
    return handle;
  }

  template <class Value>
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = Value*;
    using reference = Value&;

    Iterator() = default;
    Iterator(const AppendOnlyQueue* queue, size_t block) : queue_(queue) { enter(block); }

    Value& operator*() const { return *at_; }
    Value* operator->() const { return at_; }
    bool operator==(const Iterator& other) const { return at_ == other.at_; }

    Iterator& operator++() {
      if (++at_ == queue_->end_of(block_)) enter(block_ + 1);
      return *this;
    }

    Iterator operator++(int) {
      Iterator before = *this;
      ++*this;
      return before;
    }

   private:
    // A block can be empty: the constructor of its first element may have thrown.
    void enter(size_t block) {
      size_t count = queue_->blocks_.size();
      while (block < count && queue_->blocks_[block].first == queue_->end_of(block)) ++block;
      block_ = block;
      at_ = block < count ? queue_->blocks_[block].first : nullptr;
    }

    const AppendOnlyQueue* queue_ = nullptr;
    size_t block_ = 0;
    Value* at_ = nullptr;
  };

 private:
  struct Entry {
    Handle handle;
    T* first;
    T* last;  // set once a later block exists
  };

  T* end_of(size_t block) const {
    return block + 1 == blocks_.size() ? next() : blocks_[block].last;
  }

  T*& next() { return position_[0]; }
  T* next() const { return position_[0]; }
  T*& limit() { return position_[1]; }
  T* limit() const { return position_[1]; }

  T* position_[2] = {};
  std::deque<Entry> blocks_;
  [[no_unique_address]] Source source_;
};

}  // namespace tickline
