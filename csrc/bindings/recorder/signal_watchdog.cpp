#include "bindings/recorder/signal_watchdog.h"

#include "bindings/recorder/compat.h"

#if !TICKLINE_HAS_MONITORING

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <new>
#include <utility>

#include "bindings/gil.h"
#include "core/blocked_signals.h"
#include "core/platform.h"

extern "C" int tickline_signal_is_pending();  // in interpreter_layout.c

namespace tickline::bindings {
namespace {

constexpr int64_t kWatchdogPeriodNs = 20'000'000;

struct Watchdog {
  enum State : uint32_t { kWatching, kTakingGil, kStopping };

  pid_t process = getpid();  // a forked child inherits this record, but not the thread
  pthread_t thread;
  std::atomic<uint32_t> state = kWatching;

  bool change(uint32_t from, State to) { return state.compare_exchange_strong(from, to); }
};

Watchdog* g_watchdog;

void* watch_for_signals(void* argument) {
  auto& watchdog = *static_cast<Watchdog*>(argument);
  while (watchdog.state != Watchdog::kStopping) {
    platform::wait_for_change(watchdog.state, Watchdog::kWatching, kWatchdogPeriodNs);
    if (!tickline_signal_is_pending() || compat::is_finalizing()) continue;
    if (!watchdog.change(Watchdog::kWatching, Watchdog::kTakingGil)) break;
    PyGILState_Release(PyGILState_Ensure());
    watchdog.change(Watchdog::kTakingGil, Watchdog::kWatching);
  }
  return nullptr;
}

}  // namespace

void start_signal_watchdog() {
  if (!PyThreadState_Next(PyInterpreterState_ThreadHead(PyInterpreterState_Get()))) return;
  if (g_watchdog && g_watchdog->process == getpid()) return;
  delete std::exchange(g_watchdog, new (std::nothrow) Watchdog);
  BlockedSignals blocked;
  if (g_watchdog && pthread_create(&g_watchdog->thread, nullptr, watch_for_signals, g_watchdog))
    delete std::exchange(g_watchdog, nullptr);
}

void stop_signal_watchdog() {
  std::unique_ptr<Watchdog> watchdog(std::exchange(g_watchdog, nullptr));
  if (!watchdog || watchdog->process != getpid()) return;
  bool needs_gil = watchdog->state.exchange(Watchdog::kStopping) == Watchdog::kTakingGil;
  platform::wake_all(watchdog->state);
  // The GIL is kept where it can be, because other threads would run on in the recording.
  auto join = [&] { pthread_join(watchdog->thread, nullptr); };
  needs_gil ? without_gil(join) : join();
}

}  // namespace tickline::bindings

#endif
