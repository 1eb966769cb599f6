#include "cuda/buffer_exchange.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>

namespace tickline::cuda {
namespace {

// The largest buffer holds about 4,000 launches, which limits what a crash loses on a busy device.
constexpr uint64_t kSmallestBuffer = 4 << 10, kLargestBuffer = 1 << 20;
constexpr uint64_t kMaxWaitingBytes = 64 << 20;
constexpr size_t kMaxSpares = 4;

// A flush returns many buffers at once, so it is worth waiting briefly for the decoder to make
// room. The wait is limited in case the decoder is stuck.
constexpr std::chrono::milliseconds kMaxWaitForDecoder{500};

}  // namespace

void BufferExchange::open(uint64_t max_bytes) {
  std::lock_guard lock(mutex_);
  uint64_t share = std::min(max_bytes / 8, kMaxWaitingBytes);
  buffer_bytes_ = std::clamp(std::bit_floor(share / 8), kSmallestBuffer, kLargestBuffer);
  max_waiting_ = std::max<size_t>(share / buffer_bytes_, 1);
  for (auto& [data, buffer] : lent_) buffer.is_from_earlier_recording = true;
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
    return !buffer.is_from_earlier_recording &&
           std::atomic_ref(buffer.words[0]).load(std::memory_order_relaxed);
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
  // This lets close() tell whether the buffer was used: a record starts with its kind, never 0.
  buffer.words[0] = 0;
  *data = buffer.data();
  *bytes = buffer.bytes;
  lent_.emplace(*data, std::move(buffer));
} catch (const std::bad_alloc&) {
  // CUPTI counts the records that it drops as a result
  *data = nullptr;
  *bytes = 0;
}

std::optional<Buffer> BufferExchange::take_back(uint8_t* data, size_t valid_bytes) {
  std::unique_lock lock(mutex_);
  auto lent = lent_.extract(data);
  if (!lent) return std::nullopt;  // the buffer belongs to an earlier subscriber
  Buffer& buffer = lent.mapped();
  buffer.valid_bytes = std::min(valid_bytes, buffer.bytes);
  auto has_room = [&] { return waiting_.size() < max_waiting_ || !is_open_; };
  // After one wait has timed out, do not hold CUPTI up again until the decoder has caught up.
  if (!is_stalled_) changed_.wait_for(lock, kMaxWaitForDecoder, has_room);
  is_stalled_ = !has_room();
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
  if (is_open_ && !buffer.is_from_earlier_recording && spare_.size() < kMaxSpares) {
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
