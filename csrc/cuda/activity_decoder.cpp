#include "cuda/activity_decoder.h"

#include <algorithm>
#include <span>

#include "core/demangle.h"
#include "core/json_text.h"
#include "cuda/call_filter.h"

namespace tickline::cuda {
namespace {

// No device has this many launches queued. The limit prevents false matches after correlation ids
// wrap around.
constexpr uint32_t kMaxQueuedLaunches = 1 << 20;

const char* name_in(std::span<const char* const> words, size_t value) {
  return words[value < words.size() ? value : 0];
}

}  // namespace

void ActivityDecoder::decode(const Buffer& buffer, ThreadLog& log) {
  log_ = &log;
  is_from_earlier_recording_ = buffer.is_from_earlier_recording;
  read_clocks();
  if (was_warmed_) find_warm_up_calls(buffer);
  auto visit = [&](const void* record) { decode_record(record); };
  if (!cupti_.for_each_record(buffer.data(), buffer.valid_bytes, visit)) {
    losses_.add(Losses::kUnreadable);
  }
  for (const Wait& wait : waits_.take_ready(clock_.latest(), false)) put_wait(wait);
}

void ActivityDecoder::read_clocks() {
  if (!clock_.update()) losses_.add(Losses::kClockSet);
}

void ActivityDecoder::finish(ThreadLog& log) {
  log_ = &log;
  for (const Wait& wait : waits_.take_ready(clock_.latest(), true)) put_wait(wait);
}

// Finds the last call made during warm-up. This is a separate pass because the record of a kernel
// or copy can come before the record of its launch.
void ActivityDecoder::find_warm_up_calls(const Buffer& buffer) {
  cupti_.for_each_record(buffer.data(), buffer.valid_bytes, [&](const void* record) {
    uint32_t kind = *static_cast<const uint32_t*>(record);
    if (kind != abi::kRuntimeCall && kind != abi::kDriverCall) return;
    const auto& call = *static_cast<const abi::Call*>(record);
    auto ahead = static_cast<int32_t>(call.correlation - last_warm_up_call_.value_or(0));
    if (call.start && clock_.is_before_start(call.start)) {
      if (!last_warm_up_call_ || ahead > 0) last_warm_up_call_ = call.correlation;
    } else if (ahead > INT32_MAX / 2) {
      last_warm_up_call_.reset();
    }
  });
}

// Device work belongs to the step that launched it, even if it runs later.
template <class Record>
bool ActivityDecoder::is_from_warm_up(const Record& record) const {
  if constexpr (requires { record.graph; }) {
    // Before CUDA 13.1 Update 1, a graph's kernels and copies may carry the id of an earlier
    // launch.
    if (record.graph && !clock_.is_before_start(record.start)) return false;
  }
  return last_warm_up_call_ && *last_warm_up_call_ - record.correlation < kMaxQueuedLaunches;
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
    case abi::kEventRecord:
      return waits_.add_event(*static_cast<const abi::EventRecord*>(record));
  }
}

template <class Record>
void ActivityDecoder::add_if_timed(const void* raw) {
  Record record = *static_cast<const Record*>(raw);
  if (is_from_warm_up(record)) return;
  if (record.start == 0 || record.end == 0) return losses_.add(Losses::kUnstamped);
  // A record from before the start belongs either to a warm-up step or to an earlier recording,
  // which has already counted its buffer as not returned.
  if ((is_from_earlier_recording_ || was_warmed_) && clock_.is_before_start(record.start)) return;
  std::optional<Ticks> start = clock_.to_ticks(record.start), end = clock_.to_ticks(record.end);
  if (!start || !end || record.end < record.start) return losses_.add(Losses::kMistimed);
  record.start = *start;
  record.end = *end;
  arguments_.clear();
  add(record);
}

void ActivityDecoder::add(const abi::Call& call) {
  auto [known, is_new] = call_names_.try_emplace(uint64_t{call.kind} << 32 | call.id);
  if (is_new) known->second = call_name(call);
  auto [name, waits] = known->second;
  if (name == kNoName) return;
  if (waits) waits_.add_waiting_call(call.correlation);
  log_->put(Op::kHostWork, name,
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
  std::string name = std::string("Memset (") + name_in(abi::kMemoryKinds, memset.memory) + ")";
  put_task(memset, log_->name(Kind::kMemset, name), memset.bytes);
}

void ActivityDecoder::add(const abi::Sync& sync) { waits_.add_sync(sync); }

template <class Record>
void ActivityDecoder::put_task(const Record& task, NameId name, int64_t bytes) {
  waits_.set_device(task.context, task.device);
  add_argument("context", task.context);
  if (task.graph) add_argument("graph id", task.graph);
  log_->put(Op::kDeviceWork, name,
            {static_cast<int64_t>(task.start), static_cast<int64_t>(task.end), task.correlation,
             task.device, task.stream, bytes},
            arguments_);
}

void ActivityDecoder::put_wait(const Wait& wait) {
  const abi::Sync& sync = wait.sync;
  const char* kind = name_in(abi::kSyncKinds, sync.type);
  arguments_.assign("\"cuda_sync_kind\":\"").append(kind).append("\"");
  int64_t stream = sync.stream == abi::kNoStream ? -1 : int64_t{sync.stream};
  add_argument("device", wait.device);
  add_argument("context", sync.context);
  add_argument("stream", stream);
  if (wait.is_for_event()) {
    add_argument("wait_on_stream", wait.event_stream);
    add_argument("wait_on_cuda_event_id", sync.event);
    add_argument("wait_on_cuda_event_record_corr_id", wait.event_correlation);
  }
  log_->put(Op::kDeviceWork, log_->name(Kind::kOverlay, kind),
            {static_cast<int64_t>(sync.start), static_cast<int64_t>(sync.end), sync.correlation,
             wait.device, stream, -1},
            arguments_);
}

ActivityDecoder::CallName ActivityDecoder::call_name(const abi::Call& call) {
  bool is_runtime = call.kind == abi::kRuntimeCall;
  Kind kind = is_runtime ? Kind::kRuntime : Kind::kDriver;
  uint32_t domain = is_runtime ? abi::kRuntimeDomain : abi::kDriverDomain;
  std::string_view name = cupti_.call_name(domain, call.id);
  if (name.empty()) return {log_->name(kind, "[CUDA call " + std::to_string(call.id) + "]")};
  if (!calls::is_recorded(domain, name)) return {};
  return {log_->name(kind, name), calls::waits(name)};
}

// Names are looked up by their text, because an address can be reused after a module is unloaded.
NameId ActivityDecoder::kernel_name(std::string_view symbol) {
  if (auto known = kernel_names_.find(symbol); known != kernel_names_.end()) return known->second;
  NameId name = log_->name(Kind::kKernel, demangle(std::string(symbol)));
  // Cache only the names that the recording stored, so that max_bytes also bounds this map.
  if (name >= kFirstName) kernel_names_.emplace(symbol, name);
  return name;
}

NameId ActivityDecoder::copy_name(uint8_t direction, uint8_t from, uint8_t to) {
  std::string name = std::string("Memcpy ") + name_in(abi::kCopyKinds, direction) + " (" +
                     name_in(abi::kMemoryKinds, from) + " -> " + name_in(abi::kMemoryKinds, to) +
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
