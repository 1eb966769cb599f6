#include "core/operator_budget.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>

#include "core/blocked_signals.h"
#include "core/operator_schedule.h"
#include "core/record_ids.h"
#include "core/recorder.h"
#include "core/step_signs.h"

namespace tickline::operator_budget {
namespace {

constexpr std::string_view kFact = R"({"partial_operators":true})";

// A long stretch is written in pieces, so that a process that is killed loses only the last one.
constexpr int64_t kLongestPieceNs = 1'000'000'000;

// Everything that begins afresh with each budget.
struct Budget {
  OperatorSchedule schedule;
  void (*switch_operators)(int is_on);
  uint32_t recording;
  Ticks on_since;
  int64_t written_at;
  bool is_on = true;
  StepSigns signs{};
};

struct Shared {
  // Take this before the recorder's mutex and the bridge's. Nothing waits for the GIL under it.
  std::mutex mutex;
  std::optional<Budget> budget;
  // While operators are off, nothing else may call us. This thread then turns them on in time.
  std::thread timer;
  std::condition_variable timer_changed;
  int64_t timer_wakes_at = 0;
  // The last recording in which operators went off. Reading this needs no lock.
  std::atomic<uint32_t> partial_recording{0};
};

Shared& g_shared = *new Shared;  // never destroyed, since threads outlive main()

int64_t monotonic_ns() { return clock::nanoseconds(CLOCK_MONOTONIC); }

// In a child process, a budget may outlast its recording for a moment.
ThreadLog* log_of(const Budget& budget) {
  ThreadLog* log = recorder::thread_log();
  return log && log->recording_id() == budget.recording ? log : nullptr;
}

void write_stretch(Budget& budget) {
  ThreadLog* log = budget.is_on && have_been_off(budget.recording) ? log_of(budget) : nullptr;
  if (!log) return;
  auto end = static_cast<int64_t>(clock::now());
  auto start = static_cast<int64_t>(std::exchange(budget.on_since, end));
  log->put(Op::kHostWork, log->name(Kind::kOverlay, "operators recorded"),
           {start, end, -1, platform::thread_id(), -1});
  budget.written_at = monotonic_ns();
}

// `since` is when the step began. Its thread has run no operator since then.
void switch_on(Budget& budget, std::optional<Ticks> since = {}) {
  if (std::exchange(budget.is_on, true)) return;
  budget.switch_operators(true);
  budget.on_since = since.value_or(clock::now());
  budget.written_at = monotonic_ns();
}

void run_timer() {
  Shared& shared = g_shared;
  std::unique_lock lock(shared.mutex);
  while (shared.budget && shared.timer.get_id() == std::this_thread::get_id()) {
    Budget& budget = *shared.budget;
    int64_t now = monotonic_ns();
    if (!budget.is_on) budget.schedule.pass_time(now);
    if (budget.schedule.is_on()) switch_on(budget);
    shared.timer_wakes_at = budget.is_on ? INT64_MAX : budget.schedule.next_check();
    if (budget.is_on) {
      shared.timer_changed.wait(lock);
    } else {
      shared.timer_changed.wait_for(lock, std::chrono::nanoseconds(shared.timer_wakes_at - now));
    }
  }
}

// Returns whether the timer will wake by this time.
bool set_timer(int64_t time) try {
  Shared& shared = g_shared;
  if (!shared.timer.joinable()) {
    BlockedSignals blocked;
    shared.timer = std::thread(run_timer);
  } else if (time < shared.timer_wakes_at) {
    shared.timer_changed.notify_all();
  }
  return true;
} catch (const std::exception&) {
  return false;
}

void end_timer(std::unique_lock<std::mutex>& lock) {
  // Another thread may start a new one while this waits.
  while (g_shared.timer.joinable()) {
    std::thread timer = std::move(g_shared.timer);
    g_shared.timer_changed.notify_all();
    lock.unlock();
    timer.join();
    lock.lock();
  }
}

// Operators go off only once the recording says so, or their counts would pass for whole.
bool may_be_off(Budget& budget) {
  ThreadLog* log = log_of(budget);
  if (!log || record_ids::wanted() || !set_timer(budget.schedule.next_check())) return false;
  if (!have_been_off(budget.recording) && !log->recording().add_fact(kFact)) return false;
  g_shared.partial_recording = budget.recording;
  return true;
}

void follow_schedule(Budget& budget, int64_t now, std::optional<Ticks> since = {}) {
  if (!budget.schedule.is_on() && !may_be_off(budget)) budget.schedule.turn_on(now);
  if (budget.schedule.is_on()) {
    switch_on(budget, since);
    if (now - budget.written_at > kLongestPieceNs) write_stretch(budget);
  } else if (budget.is_on) {
    write_stretch(budget);
    budget.is_on = false;
    budget.switch_operators(false);
  }
}

void force_on(Budget& budget) {
  budget.schedule.turn_on(monotonic_ns());
  switch_on(budget);
}

// Python warns of a fork in a process that has threads, so the timer ends first. The next step
// starts it again or, if there are no steps, the next operators do.
void before_fork() {
  std::unique_lock lock(g_shared.mutex);
  end_timer(lock);
  if (g_shared.budget && !g_shared.budget->schedule.is_stepping()) force_on(*g_shared.budget);
  lock.release();
}

void after_fork_in_child() {
  if (g_shared.budget) switch_on(*g_shared.budget);
  g_shared.budget.reset();
  g_shared.mutex.unlock();
}

// The timer must not call torch while the process destroys torch's static objects.
void at_exit() {
  std::unique_lock lock(g_shared.mutex);
  g_shared.budget.reset();
  end_timer(lock);
}

}  // namespace

void start(double share, double operator_ns, void (*switch_operators)(int)) {
  [[maybe_unused]] static int registered =
      pthread_atfork(
          before_fork, [] { g_shared.mutex.unlock(); }, after_fork_in_child) |
      std::atexit(at_exit);
  std::shared_ptr<Recording> recording = recorder::active();
  if (!recording) return;
  std::lock_guard lock(g_shared.mutex);
  int64_t now = monotonic_ns();
  // A process runs no operator before it has loaded torch, so the first stretch reaches back.
  g_shared.budget =
      Budget{{share, operator_ns, now}, switch_operators, recording->id(), recording->began(), now};
}

void stop() {
  std::unique_lock lock(g_shared.mutex);
  if (g_shared.budget) {
    write_stretch(*g_shared.budget);
    switch_on(*g_shared.budget);
  }
  g_shared.budget.reset();
  end_timer(lock);
}

bool have_been_off(uint32_t recording) { return g_shared.partial_recording == recording; }

void flush() {
  std::lock_guard lock(g_shared.mutex);
  if (g_shared.budget) write_stretch(*g_shared.budget);
}

void turn_on() {
  std::lock_guard lock(g_shared.mutex);
  if (g_shared.budget) force_on(*g_shared.budget);
}

void count_operators(uint64_t count) {
  std::lock_guard lock(g_shared.mutex);
  if (!g_shared.budget) return;
  int64_t now = monotonic_ns();
  g_shared.budget->schedule.count_operators(count);
  g_shared.budget->schedule.pass_time(now);
  follow_schedule(*g_shared.budget, now);
}

void note_step_sign(tickline_step_sign sign, Ticks before, uint64_t operators, uint64_t nodes) {
  if (auto listener = g_on_step_sign.load()) listener(sign, nodes);
  std::lock_guard lock(g_shared.mutex);
  if (!g_shared.budget) return;
  Budget& budget = *g_shared.budget;
  int64_t now = monotonic_ns();
  budget.schedule.count_operators(operators);
  auto [begins_loop, step] = budget.signs.read(sign, nodes);
  if (begins_loop) budget.schedule.begin_loop(now);
  if (step) budget.schedule.begin_step(now, *step);
  follow_schedule(budget, now, before);
}

}  // namespace tickline::operator_budget
