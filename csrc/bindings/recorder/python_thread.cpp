#include "bindings/recorder/python_thread.h"

#include <pybind11/pybind11.h>

#include <optional>
#include <string>

#include "bindings/recorder/lookup.h"
#include "bindings/recorder/tasks.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

// A new thread makes a few calls before `threading` knows it, and a foreign one is never known.
constexpr uint32_t kNamingAttempts = 64;
constexpr size_t kTaskHints = 1024;

std::optional<std::string> thread_name() {
  py::object thread = item(global<"threading", "_active">(), py::int_(PyThread_get_thread_ident()));
  return text_of(item(dict_of(thread), interned<"_name">()));
}

// Greenlets may have no context, but each has a stack of frames to itself.
uintptr_t context_of(const PyThreadState* thread) {
  if (!thread) return 0;
  auto frames = reinterpret_cast<uintptr_t>(compat::frame_stack(thread));
  return reinterpret_cast<uintptr_t>(thread->context) ^ frames << 8;
}

ThreadLog::TaskHint& hint_for(ThreadLog& log, uintptr_t context) {
  return log.task_hints[(context / 64 + (context >> 22)) % kTaskHints];
}

}  // namespace

ThreadLog* look_at_thread_slow(PyThreadState* thread) try {
  ThreadLog* log = recorder::thread_log();
  if (!log) return nullptr;
  uint32_t recording = log->recording_id();
  bool wants_name = log->naming_attempts < kNamingAttempts;
  uint64_t place = uint64_t{recording} << 32 | log->thread();

  bool is_timed = log->recording().options().thread_time;

  // A finalizer would otherwise bring us back here through the call hook.
  log->context_version = thread->context_ver;
  std::optional<std::string> name = wants_name ? thread_name() : std::nullopt;
  tasks::Track track = tasks::current(place, is_timed);
  // A finalizer may have run meanwhile, and stopped or started a profile.
  log = recorder::thread_log();
  if (!log || log->recording_id() != recording) return log;

  if (name) log->recording().name_thread(*log, *name);
  if (wants_name) log->naming_attempts = name ? kNamingAttempts : log->naming_attempts + 1;
  if (log->naming_attempts < kNamingAttempts) log->context_version = UINT64_MAX;
  log->switch_to(track.id);
  if (is_timed) log->switch_task_clock(std::move(track.clock));
  if (track.new_name) log->put(Op::kTrackName, kNoName, {track.id}, *track.new_name);
  if (track.id && log->task_hints.empty()) log->task_hints.resize(kTaskHints);
  if (!log->task_hints.empty()) {
    uintptr_t context = context_of(thread);
    hint_for(*log, context) = {context, track.id};
  }
  return log;
} catch (const std::exception&) {
  return recorder::thread_log();
}

NameId name_slow(ThreadLog& log, NameSite& site, Kind kind, PyObject* name) {
  return log.cache_name_slow(site, kind, Utf8(name));
}

void follow_task_without_gil(ThreadLog& log) {
  // Only this thread writes these fields of its state, so it can read them without the GIL.
  PyThreadState* thread = PyGILState_GetThisThreadState();
  if (thread && thread->context_ver == log.context_version) return;
  uintptr_t context = context_of(thread);
  const ThreadLog::TaskHint& hint = hint_for(log, context);
  log.switch_to(hint.context == context ? hint.track : 0);
}

}  // namespace tickline::bindings
