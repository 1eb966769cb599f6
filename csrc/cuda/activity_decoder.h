// From CUPTI's records to ours, a buffer at a time.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/thread_log.h"
#include "cuda/buffer_exchange.h"
#include "cuda/cupti.h"
#include "cuda/losses.h"

namespace tickline::cuda {

// Serves one thread and one recording, whose name ids it caches.
class ActivityDecoder {
 public:
  ActivityDecoder(const Cupti& cupti, Losses& losses, Ticks began)
      : cupti_(cupti), losses_(losses), began_(began) {}

  void decode(const Buffer& buffer, ThreadLog& log);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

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
  bool put_sync(const abi::Sync& sync);

  NameId call_name(const abi::Call& call);
  NameId kernel_name(std::string_view symbol);
  NameId copy_name(uint8_t direction, uint8_t from, uint8_t to);
  void add_argument(std::string_view key, int64_t value);
  void add_argument(std::string_view key, int32_t x, int32_t y, int32_t z);

  const Cupti& cupti_;
  Losses& losses_;
  const Ticks began_;
  std::unordered_map<uint64_t, NameId> call_names_;
  std::unordered_map<std::string, NameId, Hash, std::equal_to<>> kernel_names_;
  std::map<uint32_t, uint32_t> device_by_context_;
  std::vector<abi::Sync> unplaced_syncs_;

  // Of the buffer being decoded.
  ThreadLog* log_ = nullptr;
  Ticks received_ = 0;
  bool is_late_ = false;
  std::string arguments_;
};

}  // namespace tickline::cuda
