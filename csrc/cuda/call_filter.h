// Decides which CUDA runtime and driver calls are recorded. Calls are matched by name, because each
// has several ids and every release adds more.
#pragma once

#include <algorithm>
#include <string_view>

#include "cuda/abi.h"

namespace tickline::cuda::calls {

// Frameworks make several of these calls for each launch, and none of them starts work on a device.
inline constexpr std::string_view kIgnoredRuntimeCalls[] = {
    "cudaGetLastError", "cudaPeekAtLastError",      "cudaSetDevice",   "cudaGetDevice",
    "cudaEventCreate",  "cudaEventCreateWithFlags", "cudaEventDestroy"};

// Most driver calls are only queries. These are the prefixes of those that launch, wait or
// allocate.
inline constexpr std::string_view kRecordedDriverCalls[] = {
    "cuLaunch",     "cuGraphLaunch", "cuMemcpy",    "cuMemset", "cuEventRecord",
    "cuMemAlloc",   "cuMemFree",     "cuMemCreate", "cuMemMap", "cuMemUnmap",
    "cuMemRelease", "cuMemExport",   "cuMemImport"};

// Strips the suffixes from names such as cudaLaunchKernel_ptsz_v7000 and cuMemcpyHtoD_v2, which
// leaves the name that the program's source uses.
constexpr std::string_view without_suffixes(std::string_view name) {
  return name.substr(0, name.find('_', name.find_first_not_of('_')));
}

// These two take a name without its suffixes.
constexpr bool waits(std::string_view name) {
  return name.ends_with("Synchronize") || name.ends_with("StreamWaitEvent");
}

constexpr bool is_recorded(uint32_t domain, std::string_view name) {
  if (domain == abi::kRuntimeDomain) return !std::ranges::count(kIgnoredRuntimeCalls, name);
  auto begins_name = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return waits(name) || std::ranges::any_of(kRecordedDriverCalls, begins_name);
}

}  // namespace tickline::cuda::calls
