// Manages the buffers that are lent to CUPTI, passed to the decoding thread when full, and reused.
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
  bool is_from_earlier_recording =
      // The buffer was lent during an earlier recording, so it may hold records from that one.
      false;
};

// This object outlives recordings, because CUPTI's callbacks cannot be unregistered. It never calls
// CUPTI, which may hold its own lock while it calls us.
class BufferExchange {
 public:
  void open(uint64_t max_bytes);
  // Returns the number of buffers lent since open() that CUPTI has written to but not returned.
  size_t close();

  // CUPTI's callbacks call these. `lend` refuses only when memory has run out, because some CUPTI
  // releases crash on a refusal. `take_back` queues the buffer for decoding, or returns it to the
  // caller if the queue is full.
  void lend(uint8_t** data, size_t* bytes) noexcept;
  std::optional<Buffer> take_back(uint8_t* data, size_t valid_bytes);

  // The decoding thread calls these. `next` blocks until a buffer is ready, and returns nothing
  // once the exchange is closed and empty.
  std::optional<Buffer> next();
  void recycle(Buffer buffer);

  // Waits until every buffer that has been queued so far is decoded.
  void wait_for_decoder();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<uint8_t*, Buffer> lent_;
  std::deque<Buffer> waiting_;
  std::vector<Buffer> spare_;
  size_t buffer_bytes_ = 0, max_waiting_ = 0;
  uint64_t queued_ = 0, decoded_ = 0;
  bool is_open_ = false, is_stalled_ = false;
};

}  // namespace tickline::cuda
