#include "core/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "core/platform.h"

namespace tickline {
namespace {

constexpr size_t kLargestHeapRun = 32 << 10;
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

// One call faults them all in for less than a trap on each would cost.
void* map_small_pages(size_t bytes) {
  void* data = mmap(nullptr, bytes, kReadWrite, kPrivate, -1, 0);
  if (data != MAP_FAILED) platform::fault_in(data, bytes);
  return data;
}

}  // namespace

size_t page_bytes() {
  static const auto bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

std::unique_ptr<Pages> Pages::anonymous(size_t bytes) {
  void* data = nullptr;
  if (bytes <= kLargestHeapRun) {
    errno = posix_memalign(&data, kPageAlignment, bytes);
    if (!data) return nullptr;
    return std::unique_ptr<Pages>(new Pages(std::memset(data, 0, bytes), bytes, false));
  }
  data = bytes % kHugePageBytes == 0 ? map_aligned(bytes) : map_small_pages(bytes);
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
