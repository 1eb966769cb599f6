#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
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

// Faulting in all the pages with one call is cheaper than taking a page fault on each. Returns the
// nanoseconds that it took for each byte, or 0 on a kernel that cannot do it.
double timed_fault_in(void* data, size_t bytes) {
  auto began = std::chrono::steady_clock::now();
  if (!platform::fault_in(data, bytes)) return 0;
  std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - began;
  return took.count() / static_cast<double>(bytes);
}

// A huge page is usually several times cheaper than as many small ones. It is several times dearer
// if the kernel must first compact memory, or if a hypervisor has taken the free huge pages back.
// So both are timed, and a slow huge page sends the next blocks to small pages, for longer each
// time that it happens. benchmarks/native_spans.py chose the numbers. Threads may lose each other's
// updates, which only blurs the choice.
constexpr int kFewestSkipped = 4, kMostSkipped = 64;
std::atomic<double> g_small_ns_per_byte{0};
std::atomic<int> g_left_to_skip{0}, g_next_skip{kFewestSkipped};

void* map_small_pages(size_t bytes) {
  void* data = mmap(nullptr, bytes, kReadWrite, kPrivate, -1, 0);
  if (data != MAP_FAILED) g_small_ns_per_byte = timed_fault_in(data, bytes);
  return data;
}

void* map_cheaper_pages(size_t bytes) {
  if (int left = g_left_to_skip; left > 0) {
    g_left_to_skip = left - 1;
    return map_small_pages(bytes);
  }
  void* data = map_aligned(bytes);
  if (data == MAP_FAILED) return data;
  bool was_slow = timed_fault_in(data, bytes) > g_small_ns_per_byte;
  g_left_to_skip = was_slow ? g_next_skip.load() : 0;
  g_next_skip = was_slow ? std::min(2 * g_next_skip, kMostSkipped) : kFewestSkipped;
  return data;
}

}  // namespace

size_t page_bytes() {
  static const auto bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

std::unique_ptr<Pages> Pages::anonymous(size_t bytes) {
  void* data = nullptr;
  if (bytes <= kMaxHeapBytes) {
    errno = posix_memalign(&data, kPageAlignment, bytes);
    if (!data) return nullptr;
    return std::unique_ptr<Pages>(new Pages(std::memset(data, 0, bytes), bytes, false));
  }
  data = bytes % kHugePageBytes == 0 ? map_cheaper_pages(bytes) : map_small_pages(bytes);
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
