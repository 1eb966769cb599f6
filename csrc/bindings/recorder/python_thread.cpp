#include "bindings/recorder/python_thread.h"

#include <pybind11/pybind11.h>

#include <memory>
#include <optional>
#include <string>

#include "bindings/recorder/lookup.h"
#include "bindings/recorder/tasks.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

// How many events try to find the thread's name. A new thread makes a few calls before `threading`
// registers it, and a thread started from C is never registered.
constexpr uint32_t kNamingAttempts = 64;

std::optional<std::string> thread_name() {
  py::object thread = item(global<"threading", "_active">(), py::int_(PyThread_get_thread_ident()));
  return text_of(item(dict_of(thread), interned<"_name">()));
}

// Returns a key for the running task. It mixes in the frame stack, because a greenlet may have no
// contextvars context but always has its own stack.
uintptr_t context_of(const PyThreadState* thread) {
  if (!thread) return 0;
  auto frames = reinterpret_cast<uintptr_t>(compat::frame_stack(thread));
  return reinterpret_cast<uintptr_t>(thread->context) ^ frames << 8;
}

// Selects the track for events from native code. That code may not hold the GIL, so it cannot ask
// Python which task is running, and can only recognise a task that an earlier event has seen.
class SeenTasks final : public TrackSelector {
 public:
  void remember(const PyThreadState* thread, TrackId track) {
    uintptr_t context = context_of(thread);
    entry_for(context) = {context, track};
  }

  void select_track(ThreadLog& log) override {
    // Only this thread writes these fields of its state, so it can read them without the GIL.
    PyThreadState* thread = PyGILState_GetThisThreadState();
    if (thread && thread->context_ver == python_state(log).context_version) return;
    uintptr_t context = context_of(thread);
    const Entry& entry = entry_for(context);
    log.switch_to(entry.context == context ? entry.track : 0);
  }

 private:
  struct Entry {
    uintptr_t context;
    TrackId track;
  };

  Entry& entry_for(uintptr_t context) {
    return entries_[(context / 64 + (context >> 22)) % std::size(entries_)];
  }

  Entry entries_[1024] = {};
};

void remember_task(ThreadLog& log, const PyThreadState* thread, TrackId track) {
  if (track != 0 && !log.track_selector()) log.set_track_selector(std::make_unique<SeenTasks>());
  if (auto* seen = static_cast<SeenTasks*>(log.track_selector())) seen->remember(thread, track);
}

}  // namespace

ThreadLog* refresh_thread_slow(PyThreadState* thread) try {
  ThreadLog* log = recorder::thread_log();
  if (!log) return nullptr;
  uint32_t recording = log->recording_id();
  bool wants_name = python_state(*log).naming_attempts < kNamingAttempts;
  uint64_t log_key = uint64_t{recording} << 32 | log->thread();

  bool is_timed = log->recording().options().thread_time;

  // Set this first. Otherwise a finalizer that runs below would re-enter here through the call
  // hook.
  python_state(*log).context_version = thread->context_ver;
  std::optional<std::string> name = wants_name ? thread_name() : std::nullopt;
  tasks::Track track = tasks::current(log_key, is_timed);
  // A finalizer may have run meanwhile, and stopped or started a profile.
  log = recorder::thread_log();
  if (!log || log->recording_id() != recording) return log;

  if (name) log->recording().name_thread(*log, *name);
  PythonThread& state = python_state(*log);
  if (wants_name) state.naming_attempts = name ? kNamingAttempts : state.naming_attempts + 1;
  if (state.naming_attempts < kNamingAttempts) state.context_version = 0;
  log->switch_to(track.id);
  if (is_timed) log->switch_task_clock(std::move(track.clock));
  if (track.new_name) log->put(Op::kTrackName, kNoName, {track.id}, *track.new_name);
  remember_task(*log, thread, track.id);
  return log;
} catch (const std::exception&) {
  return recorder::thread_log();
}

NameId name_slow(ThreadLog& log, NameSite& site, Kind kind, PyObject* name) {
  return log.cache_name_slow(site, kind, Utf8(name));
}

}  // namespace tickline::bindings
