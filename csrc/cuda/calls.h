// Which calls of the CUDA runtime and driver are recorded. They are told apart by name, since each
// has several ids and every release adds more.
#pragma once

#include <algorithm>
#include <string_view>

#include "cuda/abi.h"

namespace tickline::cuda::calls {

// Frameworks make several of these for each launch, and none gives work to a device.
inline constexpr std::string_view kQuietRuntimeCalls[] = {
    "cudaGetLastError", "cudaPeekAtLastError",      "cudaSetDevice",   "cudaGetDevice",
    "cudaEventCreate",  "cudaEventCreateWithFlags", "cudaEventDestroy"};

// Most driver calls only ask. These prefixes name those that launch, wait or allocate.
inline constexpr std::string_view kRecordedDriverCalls[] = {
    "cuLaunch",     "cuGraphLaunch", "cuMemcpy",    "cuMemset", "cuEventRecord",
    "cuMemAlloc",   "cuMemFree",     "cuMemCreate", "cuMemMap", "cuMemUnmap",
    "cuMemRelease", "cuMemExport",   "cuMemImport"};

// cudaLaunchKernel_ptsz_v7000 and cuMemcpyHtoD_v2 are named as the program wrote them.
constexpr std::string_view without_suffixes(std::string_view name) {
  return name.substr(0, name.find('_', name.find_first_not_of('_')));
}

// These two take a name without its suffixes.
constexpr bool waits(std::string_view name) {
  return name.ends_with("Synchronize") || name.ends_with("StreamWaitEvent");
}

constexpr bool is_recorded(uint32_t domain, std::string_view name) {
  if (domain == abi::kRuntimeDomain) return !std::ranges::count(kQuietRuntimeCalls, name);
  auto begins_name = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return waits(name) || std::ranges::any_of(kRecordedDriverCalls, begins_name);
}

}  // namespace tickline::cuda::calls
