// Python 3.11 has no sys.monitoring, so calls are traced through the profile hook, which this puts
// on threads and takes off them. The frame-evaluation hook would be faster, but torch.compile needs
// that one, and it puts every Python call on the C stack.
#include "bindings/recorder/profile_hook.h"

#if !TICKLINE_HAS_MONITORING

#include <map>
#include <set>
#include <utility>

#include "bindings/recorder/hook_budget.h"
#include "bindings/recorder/lookup.h"
#include "bindings/recorder/running_imports.h"
#include "bindings/recorder/signal_watchdog.h"
#include "core/operator_budget.h"
#include "core/recorder.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

bool g_hooked = false;
PyObject* g_hook_object;
std::set<uint64_t> g_hooked_threads;  // the `id` of each hooked PyThreadState
bool g_hook_was_replaced = false;     // whether another tool replaced the hook on any thread

HookBudget g_hook_budget;
bool g_hook_was_removed = false;  // for its cost

std::map<PyObject*, uint64_t> g_paused_threads;  // each one's `id`, by a weak reference to its lock
uint32_t g_pause_noted_in = 0;                   // a recording

PyThreadState* first_thread() { return PyInterpreterState_ThreadHead(PyInterpreterState_Get()); }

bool hook_thread(PyThreadState* thread);
void unhook_thread(PyThreadState* thread);
bool unhook_threads();

// Without a signal or a thread, the only chance to do this is when the program records something
// else.
void restore_hook_if_due(ThreadLog& log) try {
  PyThreadState* own = PyGILState_GetThisThreadState();
  bool holds_gil = own && own == _PyThreadState_UncheckedGet();
  if (!holds_gil || !g_now_and_then || !g_hook_budget.has_rested()) return;
  g_now_and_then = nullptr;
  if (!note_hook(&log, HookState::kOn)) return;
  g_hook_budget.end_rest();
  g_hooked = true;
  for (PyThreadState* at = first_thread(); at; at = PyThreadState_Next(at))
    g_hook_was_replaced |= !hook_thread(at);
} catch (const std::bad_alloc&) {
  g_hook_was_replaced = true;
}

void remove_hook() {
  if (!note_hook(recorder::thread_log(), HookState::kOff)) return;
  unhook_threads();
  g_hook_was_removed = true;
  g_hook_budget.begin_rest();
  // With libraries traced, the hook may have missed the end of a compilation that hides all calls.
  if (!traces_libraries()) g_now_and_then = restore_hook_if_due;
}

// The callback of a weak reference to an import's lock. It runs just before that import returns.
PyObject* on_import_ending(PyObject*, PyObject* reference) {
  auto paused = g_paused_threads.extract(reference);
  if (paused && g_hooked) {
    // If another thread waited for the same import and kept its lock alive, that return is past.
    bool is_in_time = paused.mapped() == PyThreadState_Get()->id;
    if (!is_in_time || !hook_thread(PyThreadState_Get())) remove_hook();
  }
  Py_DECREF(reference);
  Py_RETURN_NONE;
}

// Unlike other work, an import has an end that can be noticed with the hook off.
void pause_hook_during_import(py::handle lock) {
  static PyMethodDef kMethod = {"on_import_ending", on_import_ending, METH_O};
  static PyObject* const kCallback = PyCFunction_New(&kMethod, nullptr);
  ThreadLog* log = recorder::thread_log();
  if (!log || (g_pause_noted_in != log->recording_id() && !note_hook(log, HookState::kPaused)))
    return;
  g_pause_noted_in = log->recording_id();
  py::object reference = lookup::checked(PyWeakref_NewRef(lock.ptr(), kCallback));
  if (!reference) return;
  g_paused_threads[reference.release().ptr()] = PyThreadState_Get()->id;
  unhook_thread(PyThreadState_Get());
}

// Returns false if this thread's hook is now off.
[[gnu::noinline]] bool settle_hook_budget() try {
  ThreadLog* log = recorder::thread_log();
  if (log && operator_budget::have_been_off(log->recording_id())) g_hook_budget.give_up_exactness();
  // Where libraries are traced too, their calls inside the import would be left without ends.
  py::object lock = traces_libraries() ? py::object() : lock_of_library_import();
  if (!g_hook_budget.settle(bool(lock))) lock ? pause_hook_during_import(lock) : remove_hook();
  return PyThreadState_Get()->c_profileobj == g_hook_object;
} catch (const std::bad_alloc&) {
  return true;
}

bool charge_hook(bool is_call) {
  return !g_hook_budget.is_set() || !g_hook_budget.count(is_call) || settle_hook_budget();
}

// The profile hook also slows a loop that makes no calls, and only a trace function hears of that.
int on_line_event(PyObject*, PyFrameObject*, int what, PyObject*) {
  if (what == PyTrace_LINE) charge_hook(false);
  return 0;
}

template <bool kWatching>
int on_profile_event(PyObject*, PyFrameObject* frame, int what, PyObject*) {
  if (kWatching && (what == PyTrace_CALL || what == PyTrace_C_CALL) &&
      !charge_hook(what == PyTrace_CALL))
    return 0;
  if (what != PyTrace_CALL && what != PyTrace_RETURN) return 0;
  PyCodeObject* code = PyFrame_GetCode(frame);
  Tag tag = Tag::kEnd;
  if (what == PyTrace_CALL) tag = compat::is_resuming(frame, code) ? Tag::kResume : Tag::kBegin;
  kWatching ? record_watched_event(tag, code) : record_event(tag, code);
  Py_DECREF(code);
  return 0;
}

Py_tracefunc g_hook = on_profile_event<false>;

// This avoids PyEval_SetProfile, which runs the program's audit hooks. While those run, the same
// call fails on every other thread.
void set_hook(PyThreadState* thread, bool on) {
  PyObject* before = std::exchange(thread->c_profileobj, on ? Py_NewRef(g_hook_object) : nullptr);
  thread->c_profilefunc = on ? g_hook : nullptr;
  // A debugger's trace function is left alone.
  if (!thread->c_tracefunc || thread->c_tracefunc == on_line_event) {
    thread->c_tracefunc = on && g_hook_budget.is_set() ? on_line_event : nullptr;
  }
  // Entering and leaving tracing makes the interpreter read its hooks again.
  PyThreadState_EnterTracing(thread);
  PyThreadState_LeaveTracing(thread);
  if (on) start_signal_watchdog();
  Py_XDECREF(before);
}

// This is the function that sys.getprofile() returns. If another tool saves it and later restores
// it with sys.setprofile(), its first call installs the C hook again.
void reinstall_hook(py::handle frame, std::string_view event, py::handle) {
  bool was_hooked_before = !g_hooked_threads.insert(PyThreadState_Get()->id).second;
  if (was_hooked_before) g_hook_was_replaced = true;
  set_hook(PyThreadState_Get(), g_hooked);
  if (g_hooked && PyFrame_Check(frame.ptr()) && (event == "call" || event == "return")) {
    auto* running = reinterpret_cast<PyFrameObject*>(frame.ptr());
    g_hook(nullptr, running, event == "call" ? PyTrace_CALL : PyTrace_RETURN, nullptr);
  }
}

// Returns false if another tool holds this thread's hook.
bool hook_thread(PyThreadState* thread) {
  if (thread->c_profilefunc && thread->c_profileobj != g_hook_object) return false;
  set_hook(thread, true);
  g_hooked_threads.insert(thread->id);
  return true;
}

void check_thread(PyThreadState* thread) {
  bool was_hooked = g_hooked_threads.erase(thread->id) > 0;
  if (was_hooked && thread->c_profileobj != g_hook_object) g_hook_was_replaced = true;
}

void unhook_thread(PyThreadState* thread) {
  check_thread(thread);
  if (thread->c_tracefunc == on_line_event) thread->c_tracefunc = nullptr;
  if (thread->c_profileobj == g_hook_object) set_hook(thread, false);
}

// Hooks every thread. Returns false if another tool already held the hook on any of them.
bool hook_threads(bool watching, double share, double call_ns, double step_ns) {
  g_hook_budget = HookBudget(share, call_ns, step_ns);
  g_hook_was_removed = false;
  g_now_and_then = nullptr;
  g_hook = watching ? on_profile_event<true> : on_profile_event<false>;
  g_hooked = true;
  g_hook_was_replaced = false;
  g_hooked_threads.clear();
  bool were_free = true;
  for (PyThreadState* at = first_thread(); at; at = PyThreadState_Next(at)) {
    were_free &= hook_thread(at);
  }
  return were_free;
}

// Unhooks every thread. Returns false if any of them lost the hook to another tool meanwhile.
bool unhook_threads() {
  g_hooked = false;
  g_now_and_then = nullptr;
  for (PyThreadState* at = first_thread(); at; at = PyThreadState_Next(at)) unhook_thread(at);
  return !g_hook_was_replaced;
}

}  // namespace

bool is_hook_resting() { return g_hook_was_removed && g_now_and_then; }

void bind_profile_hook(py::module_& module) {
  g_hook_object = py::cpp_function(reinstall_hook, py::name("tickline_call_hook")).release().ptr();
  module.def("hook_threads", hook_threads);
  module.def("unhook_threads", [] {
    bool was_kept = unhook_threads();
    stop_signal_watchdog();
    return was_kept;
  });
  module.def("hook_was_removed", [] { return g_hook_was_removed; });
  module.def("hook_this_thread", [] {
    if (!g_hooked) return true;
    note_thread_hooked();
    return hook_thread(PyThreadState_Get());
  });
  module.def("unhook_this_thread", [] { unhook_thread(PyThreadState_Get()); });
  module.def("check_ending_thread", [] { check_thread(PyThreadState_Get()); });
}

}  // namespace tickline::bindings

#endif
