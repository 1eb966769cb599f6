// Records Python calls and garbage collections as spans.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "bindings/recorder/call_budget.h"
#include "bindings/recorder/code_info.h"
#include "bindings/recorder/importers.h"
#include "bindings/recorder/lookup.h"
#include "bindings/recorder/named_calls.h"
#include "bindings/recorder/profile_hook.h"
#include "bindings/recorder/python_thread.h"
#include "bindings/recorder/running_imports.h"
#include "bindings/recorder/torch_modules.h"
#include "core/platform.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

constexpr unsigned bit(Origin origin) { return 1u << static_cast<unsigned>(origin); }

constexpr unsigned kByName = 1u << 31;

std::atomic<unsigned> g_wanted{0};  // a bit for each origin that is recorded, and perhaps kByName

[[gnu::always_inline]] inline bool is_wanted_call(PyCodeObject* code, CodeInfo& info) {
  unsigned wanted = g_wanted.load(std::memory_order_relaxed);
  return wanted & bit(info.origin) || (wanted & kByName && named_calls::is_chosen(code, info));
}

// The run that `g_wanted` applies to. A child process can start recording for its parent's next
// profile before it has removed the hooks of the previous one.
std::atomic<uint64_t> g_wanted_by_run{0};

bool wants_calls(const ThreadLog* log) { return log && log->recording().run() == g_wanted_by_run; }

std::atomic<bool> g_wants_imports{false}, g_wants_module_paths{false};

py::object local_of_running_frame(const char* name) {
  PyFrameObject* frame = PyEval_GetFrame();
  return lookup::checked(frame ? compat::local_variable(frame, name) : nullptr);
}

// Finding a name can run Python code, which invalidates a pointer to the log. So each of these
// functions looks the log up after it has the name.

void record_import(Tag tag) {
  if (tag == Tag::kBegin) note_importer();
  std::string name =
      import_span_name(lookup::text_of(local_of_running_frame("name")).value_or("?"));
  if (ThreadLog* log = python_log(); wants_calls(log))
    log->put(tag, log->name(Kind::kImport, name));
}

void record_module(Tag tag) {
  py::object module = local_of_running_frame("self");
  std::string name = module ? torch_modules::span_name(module) : "nn.Module", arguments;
  if (module && tag == Tag::kBegin && g_wants_module_paths) {
    arguments = torch_modules::span_arguments(module);
  }
  ThreadLog* log = python_log();
  if (!wants_calls(log)) return;
  if (arguments.empty()) {
    log->put(tag, log->name(Kind::kCall, name));
  } else {
    log->put(Op::kBegin, log->name(Kind::kCall, name), {}, arguments);
  }
}

// Where only the user's functions are traced, there is no need to say which those are.
std::string name_to_record(PyCodeObject* code, Origin origin) {
  if (origin == Origin::kProgram && g_wanted & bit(Origin::kLibrary)) note_own_file(code);
  std::string name = function_name(code);
  if (code->co_flags & CO_COROUTINE) {
    if (auto recording = recorder::active()) recording->intern(Kind::kCoroutine, name);
  }
  return name;
}

void record_function_call(Tag tag, PyCodeObject* code, CodeInfo& info) {
  std::string name = name_to_record(code, info.origin);
  ThreadLog* log = python_log();
  if (wants_calls(log)) log->put(tag, log->cache_name_slow(info.site, Kind::kCall, name));
}

[[gnu::noinline]] void record_call_slow(Tag tag, PyCodeObject* code, CodeInfo& info) try {
  ThreadLog* log = python_log();
  if (!wants_calls(log)) return;
  bool is_compiler = info.origin == Origin::kTorchCompiler;
  uint32_t& hiding_depth = python_state(*log).hiding_depth;
  if (is_compiler && tag == Tag::kEnd && hiding_depth > 0) --hiding_depth;
  bool is_hidden = hiding_depth > 0;
  if (is_compiler && tag == Tag::kBegin) ++hiding_depth;
  if (is_hidden) return;

  if (info.origin == Origin::kTorchModule) return record_module(tag);
  if (info.origin == Origin::kImport) {
    if (g_wants_imports && !is_inner_import()) return record_import(tag);
    if (!(g_wanted & bit(Origin::kLibrary))) return;
  }
  record_function_call(tag, code, info);
} catch (const std::bad_alloc&) {
  // Out of memory, so this call is not recorded.
}

// Records the begin or the end of a call. Returns false if calls of this code are never recorded.
[[gnu::always_inline]] inline bool record_call(Tag tag, PyCodeObject* code) {
  CodeInfo* info = info_of(code);
  if (!is_wanted_call(code, *info)) return false;
  if (ThreadLog* log = python_log()) {
    NameId name = log->cached_name(info->site);
    if (name != kNoName && info->origin <= Origin::kLibrary && python_state(*log).hiding_depth == 0)
        [[likely]] {
      log->put(tag, name);
    } else {
      record_call_slow(tag, code, *info);
    }
  }
  return true;
}

// The code of each frame on this thread's stack, from the innermost.
std::vector<py::object> running_codes() {
  std::vector<py::object> codes;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* running = reinterpret_cast<PyFrameObject*>(frame.ptr());
    codes.push_back(lookup::checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(running))));
    frame = lookup::checked(reinterpret_cast<PyObject*>(PyFrame_GetBack(running)));
  }
  return codes;
}

PyCodeObject* as_code(py::handle object) { return reinterpret_cast<PyCodeObject*>(object.ptr()); }

// Begins or ends a span for each frame on this thread's stack, so that the calls recorded later
// appear under their callers.
void record_frames(bool begin) {
  std::vector<py::object> codes = running_codes();
  if (begin) std::ranges::reverse(codes);
  for (const py::object& object : codes) {
    auto* code = reinterpret_cast<PyCodeObject*>(object.ptr());
    // Skip the other origins: their names and hiding depend on the frame that is running now.
    if (info_of(code)->origin <= Origin::kLibrary) {
      record_call(begin ? Tag::kBegin : Tag::kEnd, code);
    }
  }
}

// The watching hooks do what the plain ones do, and also keep to a budget, and record the frames
// that each thread was already in. They are separate so that the plain ones pay nothing for that.
struct Watching {
  std::atomic<bool> wants_open_frames{false};
  std::atomic<Ticks> since{0};
  std::atomic<uint32_t> recording{0};  // a forked child has another, and has run for less time
  std::mutex mutex;
  std::set<uint32_t> seen_tids;
};

Watching& g_watching = *new Watching;  // never destroyed, since threads outlive main()

// On Python 3.11 a new thread is hooked when it already has frames, which are no older than this.
thread_local Ticks t_hooked_at = 0;

bool is_wanted_function(Origin origin) {
  return origin <= Origin::kLibrary && g_wanted & bit(origin);
}

// Returns kNoName if the recording has stopped meanwhile. It invalidates any pointer to the log.
[[gnu::noinline]] NameId name_watched_slow(PyCodeObject* code, Origin origin, NameSite& site) {
  std::string text = name_to_record(code, origin);
  ThreadLog* log = python_log();
  if (!wants_calls(log)) return kNoName;
  NameId name = log->cache_name_slow(site, Kind::kCall, text);
  call_budget::remember_name(name, std::move(text));
  return name;
}

// This is the thread's first call or return, so its stack has not changed since watching began.
[[gnu::noinline]] void record_open_frames(Tag tag, uint32_t recording) {
  {
    std::lock_guard lock(g_watching.mutex);
    g_watching.seen_tids.insert(platform::thread_id());
  }
  if (g_watching.recording.exchange(recording) != recording) g_watching.since = clock::now();
  std::vector<py::object> codes = running_codes();
  auto is_coroutine = [](py::handle code) { return as_code(code)->co_flags & CO_COROUTINE; };
  bool is_on_thread = std::ranges::any_of(codes, is_coroutine);  // and not yet in its task
  for (size_t at = codes.size(); at-- > (tag == Tag::kEnd ? 0 : 1);) {
    is_on_thread &= !is_coroutine(codes[at]);
    Origin origin = origin_by_name(as_code(codes[at]));
    if (!is_wanted_function(origin)) continue;
    NameSite site = 0;
    NameId name = name_watched_slow(as_code(codes[at]), origin, site);
    ThreadLog* log = python_log();
    if (name == kNoName || !log) return;
    TrackId track = log->track();
    if (is_on_thread) log->switch_to(0);
    call_budget::begin_since(*log, name, std::max(g_watching.since.load(), t_hooked_at));
    log->switch_to(track);
  }
}

void record_idle_thread(uint32_t tid, const std::vector<py::object>& codes) {
  if (std::lock_guard lock(g_watching.mutex); g_watching.seen_tids.contains(tid)) return;
  auto since = static_cast<int64_t>(g_watching.since), now = static_cast<int64_t>(clock::now());
  for (const py::object& code : codes) {
    if (!PyCode_Check(code.ptr()) || !is_wanted_function(origin_by_name(as_code(code)))) continue;
    std::string name = name_to_record(as_code(code), origin_by_name(as_code(code)));
    if (ThreadLog* log = recorder::thread_log(); wants_calls(log)) {
      log->put(Op::kHostWork, log->name(Kind::kCall, name), {since, now, -1, tid, -1});
    }
  }
}

void watch_calls(double max_overhead, double call_ns, bool open_frames) {
  call_budget::configure(max_overhead, call_ns);
  std::shared_ptr<Recording> recording = recorder::active();
  std::lock_guard lock(g_watching.mutex);
  g_watching.seen_tids.clear();
  g_watching.recording = recording ? recording->id() : 0;
  g_watching.since = clock::now();
  g_watching.wants_open_frames = open_frames;
}

void report_every_event_again();

// Returns false if the interpreter need no longer report this event.
bool record_watched_call(Tag tag, PyCodeObject* code) try {
  CodeInfo* info = info_of(code);
  if (!is_wanted_call(code, *info)) return false;
  if (tag != Tag::kEnd && call_budget::unmute_if_due()) report_every_event_again();
  ThreadLog* log = python_log();
  if (!wants_calls(log)) return true;
  if (call_budget::enter_thread(*log) && g_watching.wants_open_frames) {
    record_open_frames(tag, log->recording_id());
    return record_watched_call(tag, code);
  }
  if (info->origin > Origin::kLibrary || python_state(*log).hiding_depth > 0) {
    record_call_slow(tag, code, *info);
    return true;
  }
  NameId name = log->cached_name(info->site);
  if (name == kNoName) {
    return name_watched_slow(code, info->origin, info->site) == kNoName ||
           record_watched_call(tag, code);
  }
  return tag == Tag::kEnd ? call_budget::end(*log, name) : call_budget::begin(*log, tag, name);
} catch (const std::bad_alloc&) {
  return true;  // out of memory, so this call is not recorded
}

#if TICKLINE_HAS_MONITORING

void report_every_event_again() {
  py::error_scope raised;  // an exception may be unwinding
  PyObject* monitoring = PySys_GetObject("monitoring");
  if (monitoring) lookup::checked(PyObject_CallMethod(monitoring, "restart_events", nullptr));
}

PyObject* g_disable;  // sys.monitoring.DISABLE

// A sys.monitoring callback. It implements vectorcall itself, because a built-in function would add
// a recursion check to each event.
struct Callback {
  PyObject ob_base;
  vectorcallfunc call;
};

PyTypeObject CallbackType = {PyVarObject_HEAD_INIT(nullptr, 0)};

template <Tag kTag, bool kMayDisable, bool kWatching>
PyObject* on_event(PyObject*, PyObject* const* arguments, size_t count, PyObject*) {
  if (PyVectorcall_NARGS(count) == 0 || !PyCode_Check(arguments[0])) Py_RETURN_NONE;
  auto* code = reinterpret_cast<PyCodeObject*>(arguments[0]);
  bool wanted = kWatching ? record_watched_call(kTag, code) : record_call(kTag, code);
  if (kWatching && kMayDisable && !wanted) call_budget::count_disabled();
  return Py_NewRef(wanted || !kMayDisable ? Py_None : g_disable);
}

template <bool kWatching>
py::dict make_callbacks() {
  py::dict callbacks;
  auto add = [&](const char* event, vectorcallfunc call) {
    Callback* callback = PyObject_New(Callback, &CallbackType);
    if (!callback) throw py::error_already_set();
    callback->call = call;
    callbacks[event] = py::reinterpret_steal<py::object>(&callback->ob_base);
  };
  add("PY_START", on_event<Tag::kBegin, true, kWatching>);
  add("PY_RESUME", on_event<Tag::kResume, true, kWatching>);
  add("PY_THROW", on_event<Tag::kResume, false, kWatching>);
  add("PY_RETURN", on_event<Tag::kEnd, true, kWatching>);
  add("PY_YIELD", on_event<Tag::kEnd, true, kWatching>);
  add("PY_UNWIND", on_event<Tag::kEnd, false, kWatching>);
  return callbacks;
}

void bind_hooks(py::module_& module) {
  g_disable = py::object(py::handle(PySys_GetObject("monitoring")).attr("DISABLE")).release().ptr();
  CallbackType.tp_name = "tickline.call_hook";
  CallbackType.tp_basicsize = sizeof(Callback);
  CallbackType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL;
  CallbackType.tp_vectorcall_offset = offsetof(Callback, call);
  CallbackType.tp_call = PyVectorcall_Call;
  if (PyType_Ready(&CallbackType) != 0) throw py::error_already_set();
  module.attr("monitoring_callbacks") = make_callbacks<false>();
  module.attr("watching_callbacks") = make_callbacks<true>();
}

#else

void report_every_event_again() {}  // the profile hook cannot be turned off for one function

void bind_hooks(py::module_& module) { bind_profile_hook(module); }

#endif

// A callback for gc.callbacks.
PyObject* on_collection(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  static constexpr std::string_view kNames[] = {"gc generation 0", "gc generation 1",
                                                "gc generation 2"};
  if (count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1])) Py_RETURN_NONE;
  PyObject* generation = PyDict_GetItemString(arguments[1], "generation");
  size_t index = generation && PyLong_Check(generation) ? PyLong_AsUnsignedLongMask(generation) : 0;
  Tag tag = PyUnicode_CompareWithASCIIString(arguments[0], "start") == 0 ? Tag::kBegin : Tag::kEnd;
  if (ThreadLog* log = python_log(); wants_calls(log)) {
    log->put(tag, log->name(Kind::kGc, kNames[std::min(index, std::size(kNames) - 1)]));
  }
  Py_RETURN_NONE;
}

}  // namespace

#if !TICKLINE_HAS_MONITORING

void record_event(Tag tag, PyCodeObject* code) { record_call(tag, code); }
void record_watched_event(Tag tag, PyCodeObject* code) { record_watched_call(tag, code); }
void note_thread_hooked() { t_hooked_at = clock::now(); }
bool traces_libraries() { return g_wanted & bit(Origin::kLibrary); }

void count_unhooked_call(PyCodeObject* code, CodeInfo& info) {
  for (Tag tag : {Tag::kBegin, Tag::kEnd}) {
    ThreadLog* log = python_log();
    if (!wants_calls(log)) return;
    NameId name = log->cached_name(info.site);
    name == kNoName ? record_function_call(tag, code, info) : log->put(tag, name);
  }
}

bool note_hook(ThreadLog* log, HookState state) {
  return wants_calls(log) && log->recording().note_hook(state, traces_libraries(), g_wants_imports);
}

#endif

void bind_calls(py::module_& module) {
  module.def("set_code_roots", set_code_roots);
  module.def("is_library_file",
             [](std::string_view file) { return origin_of_file(file) != Origin::kProgram; });
  module.def("own_file_of", [](py::handle code) {
    bool is_own = PyCode_Check(code.ptr()) && origin_by_name(as_code(code)) == Origin::kProgram;
    return py::bytes(is_own ? file_of(as_code(code)) : "");
  });
  module.def("prepare_calls", [](bool program, bool library, bool modules, bool imports,
                                 std::vector<std::string> named) {
    if (auto recording = recorder::active()) g_wanted_by_run = recording->run();
    unsigned wanted = 0;
    if (program) wanted |= bit(Origin::kProgram);
    if (library) wanted |= bit(Origin::kLibrary) | bit(Origin::kTorchCompiler);
    if (modules || library) wanted |= bit(Origin::kTorchModule);
    if (imports || library) wanted |= bit(Origin::kImport);
    if (!named.empty()) wanted |= kByName;
    named_calls::choose(std::move(named));
    torch_modules::reset();
    g_wanted = wanted;
    g_wants_imports = imports;
    g_wants_module_paths = modules;
    return g_code_info_slot >= 0;
  });
  module.def("record_frames", record_frames);
  module.def("watch_calls", watch_calls);
  module.def("record_idle_thread", record_idle_thread);
  module.def("hide_calls", [](bool hide) {
    ThreadLog* log = recorder::thread_log();
    if (!log) return;
    uint32_t& hiding_depth = python_state(*log).hiding_depth;
    if (hide) {
      ++hiding_depth;
    } else if (hiding_depth > 0) {
      --hiding_depth;
    }
  });
  static PyMethodDef functions[] = {
      {"on_collection", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(on_collection)),
       METH_FASTCALL},
      {}};
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw py::error_already_set();
  bind_hooks(module);
  bind_importers(module);
}

}  // namespace tickline::bindings
