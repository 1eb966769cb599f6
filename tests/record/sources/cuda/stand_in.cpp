// A fake libcupti and CUDA driver, which writes the records that a test asks for. It uses NVIDIA's
// headers and none of tickline's, so that the two sides cannot share a mistake.
#include <cupti.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "newest_records.h"

// Tests set and read these.
extern "C" {
uint32_t version = CUPTI_API_VERSION, subscribers, refused_kind, dropped, syncs;
uint32_t is_initialised, has_context, keeps_buffer, thread_id_type, device, graph;
uint32_t subscriptions, clock_registrations, keeps_empty_buffer, stamps_cycles, is_wsl;
uint32_t records_written;
uint64_t enabled_kinds;
std::atomic<uint32_t> stalls_decoder;
}

namespace {

std::recursive_mutex g_mutex;
pid_t g_owner;
thread_local bool t_in_callback;
CUpti_TimestampCallbackFunc g_clock;
CUpti_BuffersCallbackRequestFunc g_request;
CUpti_BuffersCallbackCompleteFunc g_complete;
uint8_t* g_buffer;
size_t g_size, g_used;
uint32_t g_correlation;
std::set<std::string> g_names;
std::vector<KernelRecord> g_running;
std::set<std::pair<CUpti_ActivityKind, uint32_t>> g_disabled_calls;

// Aborts on a misuse that the real library would accept, but that would corrupt its records.
void refuse(const char* mistake) {
  std::fprintf(stderr, "misuse of CUPTI: %s\n", mistake);
  std::abort();
}

// Using the real library in a forked child is undefined behaviour, so the fake aborts.
std::unique_lock<std::recursive_mutex> enter() {
  if (g_owner && g_owner != getpid()) std::abort();
  return std::unique_lock(g_mutex);
}

bool is_enabled(CUpti_ActivityKind kind) { return enabled_kinds >> kind & 1; }
bool driver_is_up() { return is_initialised && (!g_owner || g_owner == getpid()); }

void hand_back() {
  if (g_buffer && !keeps_buffer) {
    t_in_callback = true;
    g_complete(nullptr, 0, g_buffer, g_size, g_used);
    t_in_callback = false;
    g_buffer = nullptr;
  }
}

void borrow_buffer() {
  if (g_buffer) return;
  size_t max_records;
  g_request(&g_buffer, &g_size, &max_records);
  g_used = 0;
}

template <class Record>
void append(const Record& record) {
  auto lock = enter();
  if (g_buffer && g_used + sizeof record > g_size) hand_back();
  borrow_buffer();
  ++records_written;
  if (!g_buffer || reinterpret_cast<uintptr_t>(g_buffer) % ACTIVITY_RECORD_ALIGNMENT) std::abort();
  if (g_used + sizeof record > g_size) std::abort();
  std::memcpy(g_buffer + g_used, &record, sizeof record);
  g_used += sizeof record;
}

template <class Record>
void emit(const Record& record) {
  if (is_enabled(record.kind)) append(record);
}

// The other bytes are filled with junk, so that reading the wrong field makes a test fail.
template <class Record>
Record timed(CUpti_ActivityKind kind, uint32_t correlation, uint64_t start, uint64_t end) {
  Record record;
  std::memset(&record, 0x5A, sizeof record);
  record.kind = kind;
  record.correlationId = correlation;
  record.start = start;
  record.end = end;
  return record;
}

template <class Record>
Record task(CUpti_ActivityKind kind, uint32_t correlation, uint32_t stream, uint64_t start,
            uint64_t end) {
  auto record = timed<Record>(kind, correlation, start, end);
  record.deviceId = device;
  record.contextId = device + 1;
  record.streamId = stream;
  record.graphId = graph;
  return record;
}

size_t size_of(CUpti_ActivityKind kind) {
  static const std::map<CUpti_ActivityKind, size_t> sizes = {
      {CUPTI_ACTIVITY_KIND_RUNTIME, sizeof(CUpti_ActivityAPI)},
      {CUPTI_ACTIVITY_KIND_DRIVER, sizeof(CUpti_ActivityAPI)},
      {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, sizeof(KernelRecord)},
      {CUPTI_ACTIVITY_KIND_MEMCPY, sizeof(CopyRecord)},
      {CUPTI_ACTIVITY_KIND_MEMCPY2, sizeof(PeerCopyRecord)},
      {CUPTI_ACTIVITY_KIND_MEMSET, sizeof(MemsetRecord)},
      {CUPTI_ACTIVITY_KIND_CUDA_EVENT, sizeof(EventRecord)},
      {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, sizeof(SyncRecord)}};
  return sizes.contains(kind) ? sizes.at(kind) : 0;
}

struct Api {
  CUpti_CallbackDomain domain;
  uint32_t id;
  const char* name;
};

#define RUNTIME(name) {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name, #name}
#define DRIVER(name) {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, #name}
constexpr Api kApis[] = {RUNTIME(cudaLaunchKernel_v7000),
                         RUNTIME(cudaGraphLaunch_ptsz_v10000),
                         RUNTIME(cudaMemcpyAsync_v3020),
                         RUNTIME(cudaMemsetAsync_v3020),
                         RUNTIME(cudaGetDevice_v3020),
                         RUNTIME(cudaStreamSynchronize_v3020),
                         DRIVER(cuLaunchKernel),
                         DRIVER(cuCtxSynchronize),
                         RUNTIME(cudaEventRecord_v3020),
                         RUNTIME(cudaEventQuery_v3020),
                         RUNTIME(cudaEventSynchronize_v3020),
                         RUNTIME(cudaStreamWaitEvent_v3020),
                         RUNTIME(cudaStreamQuery_v3020),
                         DRIVER(cuKernelGetName),
                         DRIVER(cuCtxGetDevice),
                         DRIVER(cuEventQuery),
                         DRIVER(cuMemcpyHtoD_v2)};

CUptiResult enable_call(CUpti_ActivityKind kind, uint32_t id, bool enable) {
  auto lock = enter();
  if (enable) {
    g_disabled_calls.erase({kind, id});
  } else {
    g_disabled_calls.insert({kind, id});
  }
  return CUPTI_SUCCESS;
}

}  // namespace

// Tests call these to make records.
extern "C" {

uint64_t now() {
  if (g_clock) return g_clock();
#if defined(__x86_64__)
  if (stamps_cycles) return __builtin_ia32_rdtsc();
#endif
  timespec time;
  clock_gettime(is_wsl ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME, &time);
  return time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec;
}

uint32_t call(const char* name, uint64_t start, uint64_t end) {
  auto lock = enter();
  for (const Api& api : kApis) {
    if (std::strncmp(api.name, name, std::strlen(name)) != 0) continue;
    bool is_driver = api.domain == CUPTI_CB_DOMAIN_DRIVER_API;
    auto record = timed<CUpti_ActivityAPI>(
        is_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME, ++g_correlation,
        start, end);
    record.cbid = api.id;
    record.threadId =
        thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? gettid() : pthread_self();
    CUpti_ActivityKind kind = record.kind;
    if (!g_disabled_calls.contains({kind, api.id})) emit(record);
    return g_correlation;
  }
  std::abort();
}

// With `runs_on`, the kernel keeps running until its context is synchronised.
void kernel(uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end, const char* name,
            int runs_on) {
  auto lock = enter();
  auto record =
      task<KernelRecord>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, correlation, stream, start, end);
  record.name = name ? g_names.emplace(name).first->c_str() : nullptr;
  record.gridX = 2, record.gridY = 3, record.gridZ = 4;
  record.blockX = 32, record.blockY = 8, record.blockZ = 1;
  record.registersPerThread = 40;
  record.staticSharedMemory = 1000, record.dynamicSharedMemory = 24;
  if (!runs_on) return emit(record);
  if (is_enabled(record.kind)) g_running.push_back(record);
}

void copy(uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end, uint64_t bytes,
          uint8_t direction, uint8_t from, uint8_t to) {
  auto record = task<CopyRecord>(CUPTI_ACTIVITY_KIND_MEMCPY, correlation, stream, start, end);
  record.bytes = bytes;
  record.copyKind = direction, record.srcKind = from, record.dstKind = to;
  emit(record);
}

void peer_copy(uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end,
               uint64_t bytes) {
  auto record = task<PeerCopyRecord>(CUPTI_ACTIVITY_KIND_MEMCPY2, correlation, stream, start, end);
  record.bytes = bytes;
  record.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  record.srcKind = record.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  record.srcDeviceId = device, record.dstDeviceId = device + 1;
  emit(record);
}

void fill(uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end, uint64_t bytes) {
  auto record = task<MemsetRecord>(CUPTI_ACTIVITY_KIND_MEMSET, correlation, stream, start, end);
  record.bytes = bytes;
  record.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  emit(record);
}

void wait_for(uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end) {
  auto record = timed<SyncRecord>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, correlation, start, end);
  record.type = stream == CUPTI_SYNCHRONIZATION_INVALID_VALUE
                    ? CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE
                    : CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE;
  record.contextId = device + 1;
  record.streamId = stream;
  emit(record);
}

void record_event(uint32_t correlation, uint32_t stream, uint32_t event) {
  EventRecord record;
  std::memset(&record, 0x5A, sizeof record);
  record.kind = CUPTI_ACTIVITY_KIND_CUDA_EVENT;
  record.correlationId = correlation, record.contextId = device + 1;
  record.streamId = stream, record.eventId = event;
  emit(record);
}

// Without a stream, this stands for the host waiting for the event or querying it.
void wait_for_event(uint32_t correlation, uint32_t stream, uint64_t start, uint64_t end,
                    uint32_t event) {
  auto record = timed<SyncRecord>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, correlation, start, end);
  record.type = stream == CUPTI_SYNCHRONIZATION_INVALID_VALUE
                    ? CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE
                    : CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT;
  record.contextId = device + 1, record.streamId = stream, record.cudaEventId = event;
  emit(record);
}

void invalid_record() { append(timed<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_INVALID, 0, 0, 0)); }

void launch_many(uint32_t count) {
  while (count--) {
    uint64_t start = now();
    kernel(call("cudaLaunchKernel", start, start + 1), 7, start + 2, start + 3, "many", false);
  }
}

// CUPTI.

CUptiResult cuptiGetVersion(uint32_t* out) { return *out = version, CUPTI_SUCCESS; }

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_NOT_COMPATIBLE ? "CUPTI_ERROR_NOT_COMPATIBLE" : nullptr;
  return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  for (const Api& api : kApis) {
    if (api.domain == domain && api.id == id) return *name = api.name, CUPTI_SUCCESS;
  }
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc, void*) {
  auto lock = enter();
  if (subscribers) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  g_owner = getpid();
  ++subscriptions;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&++subscribers);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  return enter(), --subscribers, CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  return *type = static_cast<CUpti_ActivityThreadIdType>(thread_id_type), CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  return enter(), thread_id_type = type, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  auto lock = enter();
  if (!clock || enabled_kinds) refuse("a clock was registered while records were collected");
  if (clock_registrations++) refuse("a clock was registered twice");
  if (has_context) refuse("a clock was registered after a context was made");
  return g_clock = clock, CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* out) { return *out = now(), CUPTI_SUCCESS; }

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
  return enable_call(CUPTI_ACTIVITY_KIND_RUNTIME, id, enable);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable) {
  return enable_call(CUPTI_ACTIVITY_KIND_DRIVER, id, enable);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  return enter(), g_request = request, g_complete = complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  auto lock = enter();
  if (kind == refused_kind) return CUPTI_ERROR_NOT_COMPATIBLE;
  std::erase_if(g_disabled_calls, [&](const auto& call) { return call.first == kind; });
  return enabled_kinds |= uint64_t{1} << kind, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  auto lock = enter();
  if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && is_enabled(kind)) {
    if (!g_running.empty()) refuse("kernels were disabled with one in flight");
    if (g_buffer && g_used && !keeps_buffer) refuse("kernels were disabled with no flush");
  }
  return enabled_kinds &= ~(uint64_t{1} << kind), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  auto lock = enter();
  if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) {
    for (KernelRecord& record : g_running) record.start = record.end = 0, append(record);
    g_running.clear();
  }
  if (g_running.empty()) hand_back();
  if (keeps_empty_buffer) borrow_buffer();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  while (stalls_decoder && !t_in_callback) usleep(100);
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + size_of((*record)->kind) : buffer;
  if (next >= buffer + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return size_of((*record)->kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  return *count = __atomic_exchange_n(&dropped, 0, __ATOMIC_SEQ_CST), CUPTI_SUCCESS;
}

// The driver, with one device. It has no cuInit, which tickline must never call.

CUresult cuDriverGetVersion(int* out) { return *out = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* out, int ordinal) { return *out = ordinal, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice) { return *out = nullptr, CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }

CUresult cuDeviceGetCount(int* count) {
  return *count = 1, driver_is_up() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return *active = has_context, CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return *context = nullptr, driver_is_up() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxSynchronize() {
  auto lock = enter();
  ++syncs;
  call("cuCtxSynchronize", now(), now());
  for (KernelRecord& record : g_running) record.end = now(), append(record);
  g_running.clear();
  return CUDA_SUCCESS;
}
}
