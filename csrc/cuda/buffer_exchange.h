// The buffers that pass from us to CUPTI, back to the decoding thread, and round again.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tickline::cuda {

struct Buffer {
  uint8_t* data() const { return reinterpret_cast<uint8_t*>(words.get()); }

  std::unique_ptr<uint64_t[]> words;  // as words, for the alignment that CUPTI needs
  size_t bytes = 0;
  size_t valid_bytes = 0;
  bool is_late = false;  // lent for an earlier recording, so it may hold that one's records
};

// It outlives recordings, because CUPTI's callbacks cannot be unregistered. It never calls CUPTI,
// which may hold a lock of its own while it calls us.
class BufferExchange {
 public:
  void open(uint64_t max_bytes);
  // Returns how many of the buffers lent since `open` CUPTI still has, and has written to.
  size_t close();

  // For CUPTI's callbacks. `lend` refuses only when memory has run out, since some releases crash
  // on a refusal. `take_back` gives the buffer to its caller if too many are waiting already.
  void lend(uint8_t** data, size_t* bytes) noexcept;
  std::optional<Buffer> take_back(uint8_t* data, size_t valid_bytes);

  // For the decoding thread. `next` waits, and gives nothing once closed and empty.
  std::optional<Buffer> next();
  void recycle(Buffer buffer);

  // Waits until what has been taken back so far is decoded.
  void wait_for_decoder();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<uint8_t*, Buffer> lent_;
  std::deque<Buffer> waiting_;
  std::vector<Buffer> spare_;
  size_t buffer_bytes_ = 0, most_waiting_ = 0;
  uint64_t queued_ = 0, decoded_ = 0;
  bool is_open_ = false, is_stalled_ = false;
};

}  // namespace tickline::cuda
