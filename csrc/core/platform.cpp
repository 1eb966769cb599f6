#include "core/platform.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tickline::platform {
namespace {

std::string read_short_file(const char* path) {
  char text[64];
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  ssize_t size = read(file, text, sizeof text);
  close(file);
  return size > 0 ? std::string(text, size) : std::string();
}

[[maybe_unused]] std::string kernel_clock_source() {
  return read_short_file("/sys/devices/system/clocksource/clocksource0/current_clocksource");
}

}  // namespace

uint32_t thread_id() {
#ifdef SYS_gettid
  return static_cast<uint32_t>(syscall(SYS_gettid));
#else
  static std::atomic<uint32_t> next{1};
  static thread_local uint32_t id = next++;
  return id;
#endif
}

std::string thread_name() {
  char name[64] = {};
  pthread_getname_np(pthread_self(), name, sizeof name);
  return name;
}

uint64_t boot_id() {
  std::string id = read_short_file("/proc/sys/kernel/random/boot_id");
  uint64_t hash = 0;
  for (unsigned char digit : id) hash = hash * 131 + digit;
  return hash;
}

uint64_t random_id() {
  uint64_t id = 0;
  if (getentropy(&id, sizeof id) != 0) {
    id =
        std::chrono::steady_clock::now().time_since_epoch().count() * 0x9E3779B97F4A7C15 ^ getpid();
  }
  return id ? id : 1;
}

bool kernel_trusts_cycle_counter() {
#if defined(__x86_64__)
  constexpr unsigned kPowerLeaf = 0x80000007, kInvariant = 1 << 8;
  unsigned a, b, c, d;
  bool invariant = __get_cpuid(kPowerLeaf, &a, &b, &c, &d) && (d & kInvariant);
  return invariant && kernel_clock_source() == "tsc\n";
#elif defined(__aarch64__)
  return kernel_clock_source() == "arch_sys_counter\n";
#else
  return false;
#endif
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
}

bool fault_in([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_POPULATE_WRITE
  return madvise(data, bytes, MADV_POPULATE_WRITE) == 0;
#else
  return false;
#endif
}

void keep_from_forks([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_DONTFORK
  madvise(data, bytes, MADV_DONTFORK);
#endif
}

void replace_with_zeros(void* data, size_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
#ifdef __SANITIZE_THREAD__
  // ThreadSanitizer treats mmap() as a write to every byte, and would report a race with the
  // writer.
  syscall(SYS_mmap, data, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
#else
  mmap(data, bytes, PROT_READ | PROT_WRITE, kFlags, -1, 0);
#endif
}

bool punch_hole([[maybe_unused]] int file, [[maybe_unused]] uint64_t offset,
                [[maybe_unused]] size_t bytes) {
#ifdef FALLOC_FL_PUNCH_HOLE
  return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes) == 0;
#else
  return false;
#endif
}

int memory_file([[maybe_unused]] size_t bytes) {
#ifdef MFD_CLOEXEC
  int file = memfd_create("tickline", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, bytes) == 0) return file;
  close(file);
#endif
  return -1;
}

std::string path_of_open_file(int file) {
  if (file < 0 || (prctl(PR_GET_DUMPABLE) != 1 && geteuid() != 0)) return {};
  return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file);
}

void wait_for_change(const std::atomic<uint32_t>& word, uint32_t seen, int64_t nanoseconds) {
  timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT, seen, &timeout);
}

void wake_all(const std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE, INT32_MAX);
}

}  // namespace tickline::platform
