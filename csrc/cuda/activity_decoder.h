// Converts CUPTI's activity records into tickline's records, one buffer at a time.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "core/thread_log.h"
#include "cuda/buffer_exchange.h"
#include "cuda/cupti.h"
#include "cuda/losses.h"
#include "cuda/record_clock.h"
#include "cuda/waits.h"

namespace tickline::cuda {

// A decoder may be used by only one thread and for only one recording, because it caches name ids.
class ActivityDecoder {
 public:
  // `was_warmed` says that CUPTI was already collecting before this recording began.
  ActivityDecoder(const Cupti& cupti, Losses& losses, bool was_warmed)
      : cupti_(cupti),
        losses_(losses),
        clock_(RecordClock::clock_of(cupti)),
        was_warmed_(was_warmed) {}

  void decode(const Buffer& buffer, ThreadLog& log);
  // Call this periodically, so that converting timestamps stays accurate while no buffers arrive.
  void read_clocks();
  // Writes the waits that were held back in case a later buffer completed them.
  void finish(ThreadLog& log);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  struct CallName {
    NameId name = kNoName;  // kNoName if the call is not recorded
    bool waits = false;
  };

  void find_warm_up_calls(const Buffer& buffer);
  template <class Record>
  bool is_from_warm_up(const Record& record) const;
  void decode_record(const void* record);
  template <class Record>
  void add_if_timed(const void* record);
  void add(const abi::Call& call);
  void add(const abi::Kernel& kernel);
  void add(const abi::Copy& copy);
  void add(const abi::PeerCopy& copy);
  void add(const abi::Memset& memset);
  void add(const abi::Sync& sync);
  template <class Record>
  void put_task(const Record& task, NameId name, int64_t bytes);
  void put_wait(const Wait& wait);

  CallName call_name(const abi::Call& call);
  NameId kernel_name(std::string_view symbol);
  NameId copy_name(uint8_t direction, uint8_t from, uint8_t to);
  void add_argument(std::string_view key, int64_t value);
  void add_argument(std::string_view key, int32_t x, int32_t y, int32_t z);

  const Cupti& cupti_;
  Losses& losses_;
  RecordClock clock_;
  const bool was_warmed_;
  std::optional<uint32_t> last_warm_up_call_;  // its correlation id
  std::unordered_map<uint64_t, CallName> call_names_;
  std::unordered_map<std::string, NameId, Hash, std::equal_to<>> kernel_names_;
  Waits waits_;

  // The state of the buffer that is being decoded.
  ThreadLog* log_ = nullptr;
  bool is_from_earlier_recording_ = false;
  std::string arguments_;
};

}  // namespace tickline::cuda
