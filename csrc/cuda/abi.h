// Declares the parts of CUPTI and the CUDA driver that tickline uses, so that building needs no
// CUDA toolkit. tests/record/sources/cuda/abi_check.cpp checks every declaration against NVIDIA's
// headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tickline::cuda::abi {

using Result = uint32_t;
using Handle = void*;

inline constexpr Result kSuccess = 0;
inline constexpr Result kNoMoreRecords = 12;
inline constexpr Result kOtherSubscriber = 39;

inline constexpr uint32_t kDriverDomain = 1, kRuntimeDomain = 2;
inline constexpr uint32_t kSystemThreadIds = 1;
inline constexpr uint32_t kForcedFlush = 1;
inline constexpr uint32_t kNoStream = UINT32_MAX;

// CUDA 12.0 to 12.9 have CUPTI versions 18 to 28. From 13.0 on, the version encodes the release, as
// in 130500.
constexpr bool is_known_version(uint32_t version) {
  return (version >= 18 && version <= 28) || version / 10000 == 13;
}

enum Activity : uint32_t {
  kCopy = 1,
  kMemset = 2,
  kDriverCall = 4,
  kRuntimeCall = 5,
  // CONCURRENT_KERNEL; the plain KERNEL kind would serialise the kernels
  kKernel = 10,
  kPeerCopy = 22,
  kEventRecord = 36,
  kSync = 38,
};

// Each of these is indexed by the corresponding CUPTI enum, and uses Kineto's spelling.
inline constexpr const char* kCopyKinds[] = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                             "AtoD",    "DtoA", "DtoD", "HtoH", "PtoP"};
inline constexpr const char* kMemoryKinds[] = {"Unknown",       "Pageable",      "Pinned",
                                               "Device",        "Array",         "Managed",
                                               "Device Static", "Managed Static"};
inline constexpr const char* kSyncKinds[] = {"Unknown Sync", "Event Sync", "Stream Wait Event",
                                             "Stream Sync", "Context Sync"};
inline constexpr uint32_t kEventSync = 1, kStreamWaitEvent = 2;

// New CUPTI releases append fields to these records. Only the leading fields, which are the same in
// all releases of CUDA 12 and 13, are declared here.
struct Call {
  uint32_t kind, id;
  uint64_t start, end;
  uint32_t process, thread, correlation;
};

struct Kernel {
  uint32_t kind;
  uint8_t unused1[2];
  uint16_t registers;
  uint8_t unused2[8];
  uint64_t start, end;
  uint8_t unused3[8];
  uint32_t device, context, stream;
  int32_t grid_x, grid_y, grid_z, block_x, block_y, block_z;
  int32_t static_shared, dynamic_shared;
  uint8_t unused4[8];
  uint32_t correlation;
  uint8_t unused5[8];
  const char* name;
  uint8_t unused6[44];
  uint32_t graph;
};

struct Copy {
  uint32_t kind;
  uint8_t direction, from, to;
  uint64_t bytes, start, end;
  uint32_t device, context, stream, correlation;
  uint8_t unused[24];
  uint32_t graph;
};

struct PeerCopy {
  uint32_t kind;
  uint8_t direction, from, to;
  uint64_t bytes, start, end;
  uint32_t device, context, stream;
  uint32_t from_device, from_context, to_device, to_context, correlation;
  uint8_t unused[16];
  uint32_t graph;
};

struct Memset {
  uint32_t kind, value;
  uint64_t bytes, start, end;
  uint32_t device, context, stream, correlation;
  uint16_t flags, memory;
  uint8_t unused[20];
  uint32_t graph;
};

struct Sync {
  uint32_t kind, type;
  uint64_t start, end;
  uint32_t correlation, context, stream, event;
};

struct EventRecord {
  uint32_t kind, correlation, context, stream, event;
};

using BufferRequest = void (*)(uint8_t** buffer, size_t* bytes, size_t* max_records);
using BufferReturn = void (*)(Handle context, uint32_t stream, uint8_t* buffer, size_t bytes,
                              size_t valid_bytes);
using Subscriber = void (*)(void* data, uint32_t domain, uint32_t id, const void* details);

// Each entry is X(name, parameters...), and each function returns a Result. The loader and the ABI
// check both expand these lists, so neither can miss a function.
#define TICKLINE_CUPTI_FUNCTIONS(X)                                        \
  X(cuptiGetVersion, uint32_t*)                                            \
  X(cuptiGetResultString, abi::Result, const char**)                       \
  X(cuptiGetCallbackName, uint32_t, uint32_t, const char**)                \
  X(cuptiSubscribe, abi::Handle*, abi::Subscriber, void*)                  \
  X(cuptiUnsubscribe, abi::Handle)                                         \
  X(cuptiGetThreadIdType, uint32_t*)                                       \
  X(cuptiSetThreadIdType, uint32_t)                                        \
  X(cuptiActivityRegisterCallbacks, abi::BufferRequest, abi::BufferReturn) \
  X(cuptiActivityEnable, uint32_t)                                         \
  X(cuptiActivityDisable, uint32_t)                                        \
  X(cuptiActivityFlushAll, uint32_t)                                       \
  X(cuptiActivityGetNextRecord, uint8_t*, size_t, void**)                  \
  X(cuptiActivityGetNumDroppedRecords, abi::Handle, uint32_t, size_t*)

// Recording works without these. Early releases of CUDA 12 lack the last two.
#define TICKLINE_CUPTI_OPTIONAL_FUNCTIONS(X)          \
  X(cuptiGetTimestamp, uint64_t*)                     \
  X(cuptiActivityEnableRuntimeApi, uint32_t, uint8_t) \
  X(cuptiActivityEnableDriverApi, uint32_t, uint8_t)

#define TICKLINE_DRIVER_FUNCTIONS(X)                  \
  X(cuDriverGetVersion, int*)                         \
  X(cuDeviceGetCount, int*)                           \
  X(cuDeviceGet, int*, int)                           \
  X(cuDevicePrimaryCtxGetState, int, unsigned*, int*) \
  X(cuDevicePrimaryCtxRetain, abi::Handle*, int)      \
  X(cuDevicePrimaryCtxRelease_v2, int)                \
  X(cuCtxGetCurrent, abi::Handle*)                    \
  X(cuCtxPushCurrent_v2, abi::Handle)                 \
  X(cuCtxPopCurrent_v2, abi::Handle*)                 \
  X(cuCtxSynchronize, void)

#define TICKLINE_FUNCTION_POINTER(name, ...) abi::Result (*name)(__VA_ARGS__) = nullptr;

}  // namespace tickline::cuda::abi
