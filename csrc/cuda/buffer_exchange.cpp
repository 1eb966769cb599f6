#include "cuda/buffer_exchange.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>

namespace tickline::cuda {
namespace {

// The largest holds about 4,000 launches, which bounds what a crash loses on a busy device.
constexpr uint64_t kSmallestBuffer = 4 << 10, kLargestBuffer = 1 << 20;
constexpr uint64_t kMostWaitingBytes = 64 << 20;
constexpr size_t kMostSpares = 4;

// A flush returns a burst of buffers, which is worth a short wait. A stuck decoder is not.
constexpr std::chrono::milliseconds kPatience{500};

}  // namespace

void BufferExchange::open(uint64_t max_bytes) {
  std::lock_guard lock(mutex_);
  uint64_t share = std::min(max_bytes / 8, kMostWaitingBytes);
  buffer_bytes_ = std::clamp(std::bit_floor(share / 8), kSmallestBuffer, kLargestBuffer);
  most_waiting_ = std::max<size_t>(share / buffer_bytes_, 1);
  for (auto& [data, buffer] : lent_) buffer.is_late = true;
  is_open_ = true;
  is_stalled_ = false;
}

size_t BufferExchange::close() {
  std::lock_guard lock(mutex_);
  is_open_ = false;
  spare_.clear();
  changed_.notify_all();
  return std::ranges::count_if(lent_, [](const auto& lent) {
    const Buffer& buffer = lent.second;
    return !buffer.is_late && std::atomic_ref(buffer.words[0]).load(std::memory_order_relaxed);
  });
}

void BufferExchange::lend(uint8_t** data, size_t* bytes) noexcept try {
  std::lock_guard lock(mutex_);
  Buffer buffer;
  if (spare_.empty()) {
    buffer = {std::unique_ptr<uint64_t[]>(new uint64_t[buffer_bytes_ / 8]), buffer_bytes_};
  } else {
    buffer = std::move(spare_.back());
    spare_.pop_back();
  }
  buffer.words[0] = 0;  // a record begins with its kind, which is never 0
  *data = buffer.data();
  *bytes = buffer.bytes;
  lent_.emplace(*data, std::move(buffer));
} catch (const std::bad_alloc&) {
  *data = nullptr;  // CUPTI counts what it then drops
  *bytes = 0;
}

std::optional<Buffer> BufferExchange::take_back(uint8_t* data, size_t valid_bytes) {
  std::unique_lock lock(mutex_);
  auto lent = lent_.extract(data);
  if (!lent) return std::nullopt;  // an earlier subscriber's
  Buffer& buffer = lent.mapped();
  buffer.valid_bytes = std::min(valid_bytes, buffer.bytes);
  auto has_room = [&] { return waiting_.size() < most_waiting_ || !is_open_; };
  is_stalled_ = is_stalled_ ? !has_room() : !changed_.wait_for(lock, kPatience, has_room);
  if (!is_open_) return std::nullopt;
  if (is_stalled_) return std::move(buffer);
  waiting_.push_back(std::move(buffer));
  ++queued_;
  changed_.notify_all();
  return std::nullopt;
}

std::optional<Buffer> BufferExchange::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !waiting_.empty() || !is_open_; });
  if (waiting_.empty()) return std::nullopt;
  Buffer buffer = std::move(waiting_.front());
  waiting_.pop_front();
  changed_.notify_all();
  return buffer;
}

void BufferExchange::recycle(Buffer buffer) {
  std::lock_guard lock(mutex_);
  if (is_open_ && !buffer.is_late && spare_.size() < kMostSpares) {
    spare_.push_back(std::move(buffer));
  }
  ++decoded_;
  changed_.notify_all();
}

void BufferExchange::wait_for_decoder() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&, wanted = queued_] { return decoded_ >= wanted; });
}

}  // namespace tickline::cuda
