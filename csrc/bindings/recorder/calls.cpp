// Python calls and garbage collections as spans.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "bindings/recorder/code_info.h"
#include "bindings/recorder/lookup.h"
#include "bindings/recorder/python_thread.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

constexpr unsigned bit(Origin origin) { return 1u << static_cast<unsigned>(origin); }

std::atomic<unsigned> g_wanted{0};  // a bit for each origin that is recorded

// A child process may see its parent's next profile before it has removed the last one's hooks.
std::atomic<uint64_t> g_wanted_by_run{0};

bool wants_calls(const ThreadLog* log) { return log && log->recording().run() == g_wanted_by_run; }

// Each instance of a class gets a number, in the order of first call, as in torch.profiler.
// The recorder's mutex guards it.
std::map<std::string, std::map<const void*, size_t>> g_module_numbers;

std::string module_name() {
  PyFrameObject* frame = PyEval_GetFrame();
  py::object self = lookup::checked(frame ? compat::local_variable(frame, "self") : nullptr);
  if (!self) return "nn.Module";
  std::string type = Py_TYPE(self.ptr())->tp_name;
  std::lock_guard lock(recorder_mutex());
  auto& numbers = g_module_numbers[type];
  size_t number = numbers.try_emplace(self.ptr(), numbers.size()).first->second;
  return "nn.Module: " + type + "_" + std::to_string(number);
}

[[gnu::noinline]] void record_call_slow(Tag tag, PyCodeObject* code, CodeInfo& info) try {
  ThreadLog* log = python_log();
  if (!wants_calls(log)) return;
  bool is_compiler = info.origin == Origin::kTorchCompiler;
  if (is_compiler && tag == Tag::kEnd && log->muted_calls > 0) --log->muted_calls;
  bool muted = log->muted_calls > 0;
  if (is_compiler && tag == Tag::kBegin) ++log->muted_calls;
  if (muted) return;

  bool is_module = info.origin == Origin::kTorchModule;
  std::string name = is_module ? module_name() : function_name(code);
  if (!wants_calls(log = python_log())) return;
  log->put(tag, is_module ? log->name(Kind::kCall, name)
                          : log->cache_name_slow(info.site, Kind::kCall, name));
} catch (const std::bad_alloc&) {
  // Then this call goes unrecorded.
}

// Returns whether calls of this code are wanted at all.
[[gnu::always_inline]] inline bool record_call(Tag tag, PyCodeObject* code) {
  CodeInfo* info = info_of(code);
  if (!(g_wanted.load(std::memory_order_relaxed) & bit(info->origin))) return false;
  if (ThreadLog* log = python_log()) {
    NameId name = log->cached_name(info->site);
    if (name != kNoName && info->origin <= Origin::kLibrary && log->muted_calls == 0) [[likely]] {
      log->put(tag, name);
    } else {
      record_call_slow(tag, code, *info);
    }
  }
  return true;
}

// Begins or ends a span for each call that this thread is in, so that stacks have their roots.
void record_frames(bool begin) {
  std::vector<py::object> codes;
  for (auto frame =
           py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
       frame && !frame.is_none(); frame = frame.attr("f_back")) {
    codes.push_back(frame.attr("f_code"));
  }
  if (begin) std::ranges::reverse(codes);
  for (const py::object& object : codes) {
    auto* code = reinterpret_cast<PyCodeObject*>(object.ptr());
    // The others are named or muted by what is running at the time.
    if (info_of(code)->origin <= Origin::kLibrary)
      record_call(begin ? Tag::kBegin : Tag::kEnd, code);
  }
}

#if TICKLINE_HAS_MONITORING

PyObject* g_disable;  // sys.monitoring.DISABLE

// Called with vectorcall directly, since a built-in function adds a recursion check to each event.
struct Callback {
  PyObject ob_base;
  vectorcallfunc call;
};

PyTypeObject CallbackType = {PyVarObject_HEAD_INIT(nullptr, 0)};

template <Tag kTag, bool kMayDisable>
PyObject* on_event(PyObject*, PyObject* const* arguments, size_t count, PyObject*) {
  if (PyVectorcall_NARGS(count) == 0 || !PyCode_Check(arguments[0])) Py_RETURN_NONE;
  bool wanted = record_call(kTag, reinterpret_cast<PyCodeObject*>(arguments[0]));
  return Py_NewRef(wanted || !kMayDisable ? Py_None : g_disable);
}

void bind_hooks(py::module_& module) {
  g_disable =
      py::object(py::module_::import("sys").attr("monitoring").attr("DISABLE")).release().ptr();
  CallbackType.tp_name = "tickline.call_hook";
  CallbackType.tp_basicsize = sizeof(Callback);
  CallbackType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL;
  CallbackType.tp_vectorcall_offset = offsetof(Callback, call);
  CallbackType.tp_call = PyVectorcall_Call;
  if (PyType_Ready(&CallbackType) != 0) throw py::error_already_set();

  py::dict callbacks;
  auto add = [&](const char* event, vectorcallfunc call) {
    Callback* callback = PyObject_New(Callback, &CallbackType);
    if (!callback) throw py::error_already_set();
    callback->call = call;
    callbacks[event] = py::reinterpret_steal<py::object>(&callback->ob_base);
  };
  add("PY_START", on_event<Tag::kBegin, true>);
  add("PY_RESUME", on_event<Tag::kBegin, true>);
  add("PY_THROW", on_event<Tag::kBegin, false>);
  add("PY_RETURN", on_event<Tag::kEnd, true>);
  add("PY_YIELD", on_event<Tag::kEnd, true>);
  add("PY_UNWIND", on_event<Tag::kEnd, false>);
  module.attr("monitoring_callbacks") = callbacks;
}

#else

// The profile hook. The frame-evaluation hook would be quicker, but torch.compile needs it, and it
// puts every Python call on the C stack.
bool g_hooked = false;
PyObject* g_resume;
std::set<uint64_t> g_hooked_threads;  // by the ids of their states
bool g_was_interrupted = false;       // whether another tool has replaced the hook on one of them

int on_profile_event(PyObject*, PyFrameObject* frame, int what, PyObject*) {
  if (what != PyTrace_CALL && what != PyTrace_RETURN) return 0;
  PyCodeObject* code = PyFrame_GetCode(frame);
  record_call(what == PyTrace_CALL ? Tag::kBegin : Tag::kEnd, code);
  Py_DECREF(code);
  return 0;
}

// Not through PyEval_SetProfile. That runs the program's audit hooks, and while it does, the same
// call fails on every other thread.
void set_hook(PyThreadState* thread, bool on) {
  PyObject* before = std::exchange(thread->c_profileobj, on ? Py_NewRef(g_resume) : nullptr);
  thread->c_profilefunc = on ? on_profile_event : nullptr;
  PyThreadState_EnterTracing(thread);  // the pair has the interpreter look at its hooks again
  PyThreadState_LeaveTracing(thread);
  Py_XDECREF(before);
}

// What sys.getprofile() returns. If another tool puts it back, it puts the C hook in its own place.
void resume(py::handle frame, std::string_view event, py::handle) {
  g_was_interrupted |= !g_hooked_threads.insert(PyThreadState_Get()->id).second;
  set_hook(PyThreadState_Get(), g_hooked);
  if (g_hooked && PyFrame_Check(frame.ptr()) && (event == "call" || event == "return")) {
    auto* running = reinterpret_cast<PyFrameObject*>(frame.ptr());
    on_profile_event(nullptr, running, event == "call" ? PyTrace_CALL : PyTrace_RETURN, nullptr);
  }
}

// Returns false if another tool holds this thread's hook.
bool hook_thread(PyThreadState* thread) {
  if (thread->c_profilefunc && thread->c_profileobj != g_resume) return false;
  set_hook(thread, true);
  g_hooked_threads.insert(thread->id);
  return true;
}

void check_thread(PyThreadState* thread) {
  g_was_interrupted |= g_hooked_threads.erase(thread->id) && thread->c_profileobj != g_resume;
}

PyThreadState* first_thread() { return PyInterpreterState_ThreadHead(PyInterpreterState_Get()); }

// Returns whether every thread's hook was free.
bool hook_threads() {
  g_hooked = true;
  g_was_interrupted = false;
  g_hooked_threads.clear();
  bool were_free = true;
  for (PyThreadState* at = first_thread(); at; at = PyThreadState_Next(at))
    were_free &= hook_thread(at);
  return were_free;
}

// Returns whether every thread kept the hook throughout.
bool unhook_threads() {
  g_hooked = false;
  for (PyThreadState* at = first_thread(); at; at = PyThreadState_Next(at)) {
    check_thread(at);
    if (at->c_profileobj == g_resume) set_hook(at, false);
  }
  return !g_was_interrupted;
}

void bind_hooks(py::module_& module) {
  g_resume = py::cpp_function(resume, py::name("tickline_call_hook")).release().ptr();
  module.def("hook_threads", hook_threads);
  module.def("unhook_threads", unhook_threads);
  module.def("hook_new_thread", [] { return !g_hooked || hook_thread(PyThreadState_Get()); });
  module.def("check_ending_thread", [] { check_thread(PyThreadState_Get()); });
}

#endif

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

void bind_calls(py::module_& module) {
  module.def("prepare_calls", [](bool program, bool library, bool modules, std::string ours,
                                 std::vector<std::string> libraries) {
    set_code_roots(std::move(ours), std::move(libraries));
    if (auto recording = recorder::active()) g_wanted_by_run = recording->run();
    g_wanted = program * bit(Origin::kProgram) | (modules || library) * bit(Origin::kTorchModule) |
               library * (bit(Origin::kLibrary) | bit(Origin::kTorchCompiler));
    std::lock_guard lock(recorder_mutex());
    g_module_numbers.clear();
    return g_code_info_slot >= 0;
  });
  module.def("record_frames", record_frames);
  module.def("mute_calls", [](bool mute) {
    ThreadLog* log = recorder::thread_log();
    if (log && (mute || log->muted_calls)) log->muted_calls += mute ? 1 : -1;
  });
  static PyMethodDef functions[] = {
      {"on_collection", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(on_collection)),
       METH_FASTCALL},
      {}};
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw py::error_already_set();
  bind_hooks(module);
}

}  // namespace tickline::bindings
