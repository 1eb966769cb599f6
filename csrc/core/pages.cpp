#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "core/platform.h"

namespace tickline {
namespace {

constexpr size_t kMaxHeapBytes = 32 << 10;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;

// The kernel only uses a huge page for an aligned address.
void* map_aligned(size_t bytes) {
  void* raw = mmap(nullptr, bytes + kHugePageBytes, kReadWrite, kPrivate, -1, 0);
  if (raw == MAP_FAILED) return raw;
  size_t lead = -reinterpret_cast<uintptr_t>(raw) % kHugePageBytes;
  char* aligned = static_cast<char*>(raw) + lead;
  if (lead) munmap(raw, lead);
  munmap(aligned + bytes, kHugePageBytes - lead);
  platform::prefer_huge_pages(aligned, bytes);
  return aligned;
}

// A huge page usually costs a quarter of what as many small ones do. But it takes milliseconds if
// the kernel must first compact memory, or if a hypervisor has taken the free huge pages back. So
// a slow one sends the next blocks to small pages, for longer each time that it happens.
// benchmarks/queues.py chose the numbers. Threads may lose each other's updates, which only blurs
// the choice.
constexpr std::chrono::microseconds kLongestPause{250};
constexpr int64_t kFewestSkippedBytes = 64 << 20, kMostSkippedBytes = 1 << 30;
std::atomic<int64_t> g_bytes_to_skip{0}, g_next_skip{kFewestSkippedBytes};

void* map_small_pages(size_t bytes) {
  // Under a limit on memory, fail while the program still has some left.
  void* raw = mmap(nullptr, kHugePageBytes + bytes, kReadWrite, kPrivate, -1, 0);
  if (raw == MAP_FAILED) return raw;
  munmap(raw, kHugePageBytes);
  void* data = static_cast<char*>(raw) + kHugePageBytes;
  platform::fault_in(data, bytes);
  g_bytes_to_skip -= static_cast<int64_t>(bytes);
  return data;
}

void* map_huge_pages(size_t bytes) {
  void* data = map_aligned(bytes);
  if (data == MAP_FAILED) return data;
  auto began = std::chrono::steady_clock::now();
  platform::fault_in(data, bytes);
  if (std::chrono::steady_clock::now() - began > kLongestPause * (bytes / kHugePageBytes)) {
    g_bytes_to_skip = g_next_skip.load();
    g_next_skip = std::min(2 * g_next_skip, kMostSkippedBytes);
  } else {
    g_next_skip = std::max<int64_t>(g_next_skip - kHugePageBytes, kFewestSkippedBytes);
  }
  return data;
}

}  // namespace

size_t page_bytes() {
  static const auto bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

size_t next_block_bytes(size_t filled) {
  if (filled < kHugePageBytes) return std::min(std::bit_floor(4 * filled), kSmallBlockBytes);
  if (g_bytes_to_skip <= 0) return kHugePageBytes;
  // Each block may be a mapping of its own, and a process may have only 65,530 of those.
  return std::max(std::bit_floor(filled / 2048), kSmallBlockBytes);
}

std::unique_ptr<Pages> Pages::anonymous(size_t bytes) {
  void* data = nullptr;
  if (bytes <= kMaxHeapBytes) {
    errno = posix_memalign(&data, kPageAlignment, bytes);
    if (!data) return nullptr;
    return std::unique_ptr<Pages>(new Pages(std::memset(data, 0, bytes), bytes, false));
  }
  data = bytes % kHugePageBytes == 0 ? map_huge_pages(bytes) : map_small_pages(bytes);
  return std::unique_ptr<Pages>(data == MAP_FAILED ? nullptr : new Pages(data, bytes, true));
}

std::unique_ptr<Pages> Pages::shared(int file, uint64_t offset, size_t bytes) {
  int flags = file < 0 ? MAP_SHARED | MAP_ANONYMOUS : MAP_SHARED;
  void* data = mmap(nullptr, bytes, kReadWrite, flags, file, static_cast<off_t>(offset));
  return std::unique_ptr<Pages>(data == MAP_FAILED ? nullptr : new Pages(data, bytes, true));
}

Pages::~Pages() {
  if (mapped_) {
    munmap(data_, size_);
  } else {
    std::free(data_);
  }
}

void Pages::discard() {
  if (mapped_) platform::replace_with_zeros(data_, size_);
}

}  // namespace tickline
