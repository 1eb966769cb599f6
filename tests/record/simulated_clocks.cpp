// Preloaded into a test's process, this replaces the system's clocks and the cycle counter, for
// that process and its forks only. Time then passes only when the test says so.
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <new>

namespace {

constexpr int64_t kSecond = 1'000'000'000, kTicksPerNs = 3, kNsPerReading = 20;

struct Clocks {
  std::atomic<int64_t> awake_ns{100 * kSecond}, slept_ns{0}, counter_ahead{0};
};

Clocks* g_clocks;

int64_t read_awake_ns() { return g_clocks->awake_ns += kNsPerReading; }

// The kernel raises SIGSEGV for RDTSC, which is two bytes long.
void read_counter(int, siginfo_t*, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (*reinterpret_cast<const uint16_t*>(registers[REG_RIP]) != 0x310F) _exit(128 + SIGSEGV);
  int64_t ticks = read_awake_ns() * kTicksPerNs + g_clocks->counter_ahead;
  registers[REG_RAX] = ticks & UINT32_MAX;
  registers[REG_RDX] = ticks >> 32;
  registers[REG_RIP] += 2;
}

}  // namespace

extern "C" {

int simulate() {
  constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS;
  g_clocks = new (mmap(nullptr, sizeof(Clocks), PROT_READ | PROT_WRITE, kFlags, -1, 0)) Clocks;
  struct sigaction action{};
  action.sa_sigaction = read_counter;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  return prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
}

void pass_ms(int ms) { g_clocks->awake_ns += ms * int64_t{1'000'000}; }

// The three things that a cycle counter may do while the machine is suspended.
void suspend_and_stop(int seconds) { g_clocks->slept_ns += seconds * kSecond; }

void suspend_and_go_on(int seconds) {
  suspend_and_stop(seconds);
  g_clocks->counter_ahead += seconds * kSecond * kTicksPerNs;
}

void suspend_and_reset(int seconds) {
  suspend_and_stop(seconds);
  g_clocks->counter_ahead = -g_clocks->awake_ns * kTicksPerNs;
}

int clock_gettime(clockid_t id, timespec* time) {
  bool is_simulated = id == CLOCK_MONOTONIC || id == CLOCK_BOOTTIME || id == CLOCK_REALTIME;
  if (!g_clocks || !is_simulated) return static_cast<int>(syscall(SYS_clock_gettime, id, time));
  int64_t ns = read_awake_ns();
  if (id != CLOCK_MONOTONIC) ns += g_clocks->slept_ns;
  if (id == CLOCK_REALTIME) ns += 1'700'000'000 * kSecond;
  *time = {ns / kSecond, ns % kSecond};
  return 0;
}
}
