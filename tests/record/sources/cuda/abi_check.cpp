// Compiles only if csrc/cuda/abi.h agrees with the NVIDIA headers on the include path.
#include <cupti.h>

#include <string_view>
#include <type_traits>

#include "cuda/abi.h"
#include "newest_records.h"

namespace abi = tickline::cuda::abi;

// Reduces a type to what the calling convention sees: an enum becomes its integer type, and a
// handle becomes a plain pointer.
template <class T>
struct Plain {
  using type = T;
};
template <class T>
using plain = typename Plain<T>::type;
template <class T>
  requires std::is_enum_v<T>
struct Plain<T> {
  using type = std::underlying_type_t<T>;
};
template <class T>
struct Plain<T*> {
  using type = std::conditional_t<std::is_class_v<T>, void, plain<T>>*;
};
template <class Result, class... Parameters>
struct Plain<Result(Parameters...)> {
  using type = plain<Result>(plain<Parameters>...);
};

#define FUNCTION(name, ...) \
  static_assert(std::is_same_v<plain<decltype(name)>, abi::Result(__VA_ARGS__)>, #name);
TICKLINE_CUPTI_FUNCTIONS(FUNCTION)
TICKLINE_DRIVER_FUNCTIONS(FUNCTION)
#if CUPTI_API_VERSION >= 28
TICKLINE_CUPTI_OPTIONAL_FUNCTIONS(FUNCTION)
#endif

#define FIELD(Ours, ours, theirs)                                                        \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs), #theirs " has moved"); \
  static_assert(std::is_same_v<decltype(Ours::ours), plain<decltype(Theirs::theirs)>>, #theirs);

#define TIMED(Ours)                                                                  \
  static_assert(sizeof(Ours) <= sizeof(Theirs) && alignof(Ours) <= alignof(Theirs)); \
  FIELD(Ours, kind, kind)                                                            \
  FIELD(Ours, start, start)                                                          \
  FIELD(Ours, end, end)                                                              \
  FIELD(Ours, correlation, correlationId)

#define TASK(Ours)                \
  TIMED(Ours)                     \
  FIELD(Ours, device, deviceId)   \
  FIELD(Ours, context, contextId) \
  FIELD(Ours, stream, streamId)   \
  FIELD(Ours, graph, graphId)

#define COPY(Ours)                 \
  TASK(Ours)                       \
  FIELD(Ours, direction, copyKind) \
  FIELD(Ours, from, srcKind)       \
  FIELD(Ours, to, dstKind)         \
  FIELD(Ours, bytes, bytes)

template <class Theirs>
struct Call {
  TIMED(abi::Call)
  FIELD(abi::Call, id, cbid)
  FIELD(abi::Call, process, processId)
  FIELD(abi::Call, thread, threadId)
};

template <class Theirs>
struct Kernel {
  TASK(abi::Kernel)
  FIELD(abi::Kernel, registers, registersPerThread)
  FIELD(abi::Kernel, grid_x, gridX)
  FIELD(abi::Kernel, grid_y, gridY)
  FIELD(abi::Kernel, grid_z, gridZ)
  FIELD(abi::Kernel, block_x, blockX)
  FIELD(abi::Kernel, block_y, blockY)
  FIELD(abi::Kernel, block_z, blockZ)
  FIELD(abi::Kernel, static_shared, staticSharedMemory)
  FIELD(abi::Kernel, dynamic_shared, dynamicSharedMemory)
  FIELD(abi::Kernel, name, name)
};

template <class Theirs>
struct Copy {
  COPY(abi::Copy)
};

template <class Theirs>
struct PeerCopy {
  COPY(abi::PeerCopy)
  FIELD(abi::PeerCopy, from_device, srcDeviceId)
  FIELD(abi::PeerCopy, from_context, srcContextId)
  FIELD(abi::PeerCopy, to_device, dstDeviceId)
  FIELD(abi::PeerCopy, to_context, dstContextId)
};

template <class Theirs>
struct Memset {
  TASK(abi::Memset)
  FIELD(abi::Memset, value, value)
  FIELD(abi::Memset, bytes, bytes)
  FIELD(abi::Memset, flags, flags)
  FIELD(abi::Memset, memory, memoryKind)
};

template <class Theirs>
struct Sync {
  TIMED(abi::Sync)
  FIELD(abi::Sync, type, type)
  FIELD(abi::Sync, context, contextId)
  FIELD(abi::Sync, stream, streamId)
  FIELD(abi::Sync, event, cudaEventId)
};

template <class Theirs>
struct Event {
  FIELD(abi::EventRecord, kind, kind)
  FIELD(abi::EventRecord, correlation, correlationId)
  FIELD(abi::EventRecord, context, contextId)
  FIELD(abi::EventRecord, stream, streamId)
  FIELD(abi::EventRecord, event, eventId)
};

template struct Call<CUpti_ActivityAPI>;
template struct Kernel<KernelRecord>;
template struct Copy<CopyRecord>;
template struct PeerCopy<PeerCopyRecord>;
template struct Memset<MemsetRecord>;
template struct Sync<SyncRecord>;
template struct Event<EventRecord>;

// The record versions of intermediate releases, which the newest headers still declare.
#if CUPTI_API_VERSION >= 130500
template struct Kernel<CUpti_ActivityKernel10>;
template struct Kernel<CUpti_ActivityKernel11>;
template struct Kernel<CUpti_ActivityKernel12>;
#endif

#define VALUE(ours, theirs) static_assert(uint32_t{ours} == static_cast<uint32_t>(theirs), #ours);
static_assert(abi::is_known_version(CUPTI_API_VERSION));
static_assert(ACTIVITY_RECORD_ALIGNMENT == alignof(uint64_t));
static_assert(offsetof(CUpti_Activity, kind) == 0);
VALUE(abi::kSuccess, CUPTI_SUCCESS)
VALUE(abi::kSuccess, CUDA_SUCCESS)
VALUE(abi::kNoMoreRecords, CUPTI_ERROR_MAX_LIMIT_REACHED)
VALUE(abi::kOtherSubscriber, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
VALUE(abi::kDriverDomain, CUPTI_CB_DOMAIN_DRIVER_API)
VALUE(abi::kRuntimeDomain, CUPTI_CB_DOMAIN_RUNTIME_API)
VALUE(abi::kSystemThreadIds, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)
VALUE(abi::kForcedFlush, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
VALUE(abi::kNoStream, CUPTI_SYNCHRONIZATION_INVALID_VALUE)
VALUE(abi::kCopy, CUPTI_ACTIVITY_KIND_MEMCPY)
VALUE(abi::kMemset, CUPTI_ACTIVITY_KIND_MEMSET)
VALUE(abi::kDriverCall, CUPTI_ACTIVITY_KIND_DRIVER)
VALUE(abi::kRuntimeCall, CUPTI_ACTIVITY_KIND_RUNTIME)
VALUE(abi::kKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
VALUE(abi::kPeerCopy, CUPTI_ACTIVITY_KIND_MEMCPY2)
VALUE(abi::kSync, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION)
VALUE(abi::kEventRecord, CUPTI_ACTIVITY_KIND_CUDA_EVENT)
VALUE(abi::kEventSync, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE)
VALUE(abi::kStreamWaitEvent, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT)

#define WORD(words, value, word) static_assert(abi::words[value] == std::string_view(word));
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN, "Unknown")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, "HtoD")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, "DtoH")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_HTOA, "HtoA")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_ATOH, "AtoH")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_ATOA, "AtoA")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_ATOD, "AtoD")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_DTOA, "DtoA")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD, "DtoD")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, "HtoH")
WORD(kCopyKinds, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, "PtoP")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN, "Unknown")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, "Pageable")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_PINNED, "Pinned")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, "Device")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_ARRAY, "Array")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED, "Managed")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC, "Device Static")
WORD(kMemoryKinds, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC, "Managed Static")
WORD(kSyncKinds, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_UNKNOWN, "Unknown Sync")
WORD(kSyncKinds, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, "Event Sync")
WORD(kSyncKinds, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT, "Stream Wait Event")
WORD(kSyncKinds, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, "Stream Sync")
WORD(kSyncKinds, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, "Context Sync")
