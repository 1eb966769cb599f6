#include "cuda/activity_decoder.h"

#include <algorithm>
#include <span>

#include "core/demangle.h"
#include "core/json_text.h"

namespace tickline::cuda {
namespace {

// A second or more, at any counter's rate. A time that far outside the recording is on another
// clock; a smaller skew is kept, for the queue analysis to report.
constexpr int64_t kMostSkew = int64_t{1} << 32;

constexpr size_t kMostUnplacedSyncs = 4096;

const char* word_for(std::span<const char* const> words, size_t value) {
  return words[value < words.size() ? value : 0];
}

// cudaLaunchKernel_ptsz_v7000 and cuMemcpyHtoD_v2 are named as the program wrote them.
std::string_view without_suffixes(std::string_view name) {
  return name.substr(0, name.find('_', name.find_first_not_of('_')));
}

int64_t difference(Ticks later, Ticks earlier) { return static_cast<int64_t>(later - earlier); }

}  // namespace

void ActivityDecoder::decode(const Buffer& buffer, ThreadLog& log) {
  log_ = &log;
  received_ = clock::now();
  is_late_ = buffer.is_late;
  auto visit = [&](const void* record) { decode_record(record); };
  if (!cupti_.for_each_record(buffer.data(), buffer.valid_bytes, visit)) {
    losses_.add(Losses::kUnreadable);
  }
  std::erase_if(unplaced_syncs_, [&](const abi::Sync& sync) { return put_sync(sync); });
}

void ActivityDecoder::decode_record(const void* record) {
  switch (*static_cast<const uint32_t*>(record)) {
    case abi::kRuntimeCall:
    case abi::kDriverCall:
      return add_if_timed<abi::Call>(record);
    case abi::kKernel:
      return add_if_timed<abi::Kernel>(record);
    case abi::kCopy:
      return add_if_timed<abi::Copy>(record);
    case abi::kPeerCopy:
      return add_if_timed<abi::PeerCopy>(record);
    case abi::kMemset:
      return add_if_timed<abi::Memset>(record);
    case abi::kSync:
      return add_if_timed<abi::Sync>(record);
  }
}

template <class Record>
void ActivityDecoder::add_if_timed(const void* raw) {
  const Record& record = *static_cast<const Record*>(raw);
  if (record.start == 0 || record.end == 0) return losses_.add(Losses::kUnstamped);
  if (is_late_ && record.start < began_) return;  // its own recording noted it as unreturned
  if (record.end < record.start || difference(began_, record.start) > kMostSkew ||
      difference(record.end, received_) > kMostSkew) {
    return losses_.add(Losses::kMistimed);
  }
  arguments_.clear();
  add(record);
}

void ActivityDecoder::add(const abi::Call& call) {
  auto [known, is_new] = call_names_.try_emplace(uint64_t{call.kind} << 32 | call.id);
  if (is_new) known->second = call_name(call);
  if (known->second == kNoName) return;
  log_->put(Op::kHostWork, known->second,
            {static_cast<int64_t>(call.start), static_cast<int64_t>(call.end), call.correlation,
             call.thread, -1});
}

void ActivityDecoder::add(const abi::Kernel& kernel) {
  add_argument("grid", kernel.grid_x, kernel.grid_y, kernel.grid_z);
  add_argument("block", kernel.block_x, kernel.block_y, kernel.block_z);
  add_argument("registers per thread", kernel.registers);
  add_argument("shared memory", int64_t{kernel.static_shared} + kernel.dynamic_shared);
  put_task(kernel, kernel_name(kernel.name ? kernel.name : "[unnamed kernel]"), -1);
}

void ActivityDecoder::add(const abi::Copy& copy) {
  put_task(copy, copy_name(copy.direction, copy.from, copy.to), copy.bytes);
}

void ActivityDecoder::add(const abi::PeerCopy& copy) {
  add_argument("fromDevice", copy.from_device);
  add_argument("toDevice", copy.to_device);
  put_task(copy, copy_name(copy.direction, copy.from, copy.to), copy.bytes);
}

void ActivityDecoder::add(const abi::Memset& memset) {
  std::string name = std::string("Memset (") + word_for(abi::kMemoryKinds, memset.memory) + ")";
  put_task(memset, log_->name(Kind::kMemset, name), memset.bytes);
}

// It names only its context, whose device a task may yet tell. A wait on a context that runs
// nothing has no row to be drawn on, and shows as its call alone.
void ActivityDecoder::add(const abi::Sync& sync) {
  if (!put_sync(sync) && unplaced_syncs_.size() < kMostUnplacedSyncs) {
    unplaced_syncs_.push_back(sync);
  }
}

template <class Record>
void ActivityDecoder::put_task(const Record& task, NameId name, int64_t bytes) {
  device_by_context_[task.context] = task.device;
  add_argument("context", task.context);
  if (task.graph) add_argument("graph id", task.graph);
  log_->put(Op::kDeviceWork, name,
            {static_cast<int64_t>(task.start), static_cast<int64_t>(task.end), task.correlation,
             task.device, task.stream, bytes},
            arguments_);
}

bool ActivityDecoder::put_sync(const abi::Sync& sync) {
  auto device = device_by_context_.find(sync.context);
  if (device == device_by_context_.end()) return false;
  int64_t stream = sync.stream == abi::kNoStream ? -1 : int64_t{sync.stream};
  log_->put(Op::kDeviceWork, log_->name(Kind::kOverlay, word_for(abi::kSyncKinds, sync.type)),
            {static_cast<int64_t>(sync.start), static_cast<int64_t>(sync.end), sync.correlation,
             device->second, stream, -1});
  return true;
}

// kNoName for a call that is left out.
NameId ActivityDecoder::call_name(const abi::Call& call) {
  bool is_runtime = call.kind == abi::kRuntimeCall;
  if (is_runtime ? std::ranges::count(abi::kQuietRuntimeCalls, call.id)
                 : std::ranges::count(abi::kQuietDriverCalls, call.id)) {
    return kNoName;
  }
  Kind kind = is_runtime ? Kind::kRuntime : Kind::kDriver;
  const char* name = nullptr;
  uint32_t domain = is_runtime ? abi::kRuntimeDomain : abi::kDriverDomain;
  if (cupti_.cuptiGetCallbackName(domain, call.id, &name) != abi::kSuccess || !name) {
    return log_->name(kind, "[CUDA call " + std::to_string(call.id) + "]");
  }
  return log_->name(kind, without_suffixes(name));
}

// By content, since another name may take the address of an unloaded module's.
NameId ActivityDecoder::kernel_name(std::string_view symbol) {
  if (auto known = kernel_names_.find(symbol); known != kernel_names_.end()) return known->second;
  NameId name = log_->name(Kind::kKernel, demangle(std::string(symbol)));
  if (name >= kFirstName) kernel_names_.emplace(symbol, name);  // so max_bytes bounds this too
  return name;
}

NameId ActivityDecoder::copy_name(uint8_t direction, uint8_t from, uint8_t to) {
  std::string name = std::string("Memcpy ") + word_for(abi::kCopyKinds, direction) + " (" +
                     word_for(abi::kMemoryKinds, from) + " -> " + word_for(abi::kMemoryKinds, to) +
                     ")";
  return log_->name(Kind::kDeviceCopy, name);
}

void ActivityDecoder::add_argument(std::string_view key, int64_t value) {
  arguments_.append(arguments_.empty() ? "\"" : ",\"").append(key).append("\":");
  json::append_integer(arguments_, value);
}

void ActivityDecoder::add_argument(std::string_view key, int32_t x, int32_t y, int32_t z) {
  arguments_.append(arguments_.empty() ? "\"" : ",\"").append(key).append("\":[");
  for (int32_t extent : {x, y, z}) {
    json::append_integer(arguments_, extent);
    arguments_ += ',';
  }
  arguments_.back() = ']';
}

}  // namespace tickline::cuda
