#include "bindings/recorder/python_thread.h"

#include <pybind11/pybind11.h>

#include <atomic>
#include <optional>
#include <string>

#include "bindings/gil.h"
#include "bindings/recorder/lookup.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

// A new thread makes a few calls before `threading` knows it, and a foreign one is never known.
constexpr uint32_t kNamingAttempts = 64;
constexpr size_t kTaskHints = 1024;

py::object dict_of(py::handle object) {
  return object ? checked(PyObject_GenericGetDict(object.ptr(), nullptr)) : py::object();
}

std::optional<std::string> thread_name() {
  py::object thread = item(global<"threading", "_active">(), py::int_(PyThread_get_thread_ident()));
  return text_of(item(dict_of(thread), interned<"_name">()));
}

py::object current_task() {
  py::object running_loop = global<"_asyncio", "_get_running_loop">();
  py::object loop = running_loop ? checked(PyObject_CallNoArgs(running_loop.ptr())) : py::object();
  if (!loop || loop.is_none()) return {};
#if PY_VERSION_HEX < 0x030C0000  // where current_task() is written in Python
  return item(global<"_asyncio", "_current_tasks">(), loop);
#else
  py::object task =
      checked(PyObject_CallOneArg(global<"_asyncio", "current_task">().ptr(), loop.ptr()));
  return task && !task.is_none() ? task : py::object();
#endif
}

struct TaskTrack {
  TrackId id = 0;
  std::optional<std::string> new_name;
};

// The track is kept on the task, so that it dies with it and a reused address is not mistaken for
// it.
TaskTrack track_of(py::handle task, uint64_t place) {
  static std::atomic<TrackId> tracks_made{0};
  py::object attributes = dict_of(task);
  if (!attributes) return {};
  py::object name = checked(
      call_python([&] { return PyObject_CallMethodNoArgs(task.ptr(), interned<"get_name">()); }));
  py::object noted = item(attributes, interned<"_tickline_track">());
  TrackId id;
  if (noted && PyTuple_CheckExact(noted.ptr()) && PyTuple_GET_SIZE(noted.ptr()) == 3) {
    id = static_cast<TrackId>(PyLong_AsUnsignedLongMask(PyTuple_GET_ITEM(noted.ptr(), 0)));
    bool same_place = PyLong_AsUnsignedLongLongMask(PyTuple_GET_ITEM(noted.ptr(), 1)) == place;
    if (same_place && PyTuple_GET_ITEM(noted.ptr(), 2) == name.ptr()) return {id, std::nullopt};
  } else {
    id = tracks_made++ % kLastTrack + 1;
  }
  attributes[interned<"_tickline_track">()] = py::make_tuple(id, place, name ? name : py::none());
  return {id, text_of(name)};
}

ThreadLog::TaskHint& hint_for(ThreadLog& log, const void* context) {
  return log.task_hints[reinterpret_cast<uintptr_t>(context) / 64 % kTaskHints];
}

}  // namespace

ThreadLog* look_at_thread_slow(PyThreadState* thread) try {
  ThreadLog* log = recorder::thread_log();
  if (!log) return nullptr;
  uint32_t recording = log->recording_id();
  bool wants_name = log->naming_attempts < kNamingAttempts;
  uint64_t place = uint64_t{recording} << 32 | log->thread();

  // A task class written in Python would otherwise bring us back here through the call hook.
  log->context_version = thread->context_ver;
  std::optional<std::string> name = wants_name ? thread_name() : std::nullopt;
  py::object task = current_task();
  TaskTrack track = task ? track_of(task, place) : TaskTrack();
  // A finalizer may have run meanwhile, and stopped or started a profile.
  log = recorder::thread_log();
  if (!log || log->recording_id() != recording) return log;

  if (name) log->recording().name_thread(*log, *name);
  if (wants_name) log->naming_attempts = name ? kNamingAttempts : log->naming_attempts + 1;
  if (log->naming_attempts < kNamingAttempts) log->context_version = UINT64_MAX;
  log->switch_to(track.id);
  if (track.new_name) log->put(Op::kTrackName, kNoName, {track.id}, *track.new_name);
  if (track.id && log->task_hints.empty()) log->task_hints.resize(kTaskHints);
  if (!log->task_hints.empty()) hint_for(*log, thread->context) = {thread->context, track.id};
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
  const void* context = thread ? thread->context : nullptr;
  const ThreadLog::TaskHint& hint = hint_for(log, context);
  log.switch_to(hint.context == context ? hint.track : 0);
}

}  // namespace tickline::bindings
