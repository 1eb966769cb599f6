#include "bindings/recorder/tasks.h"

#include "bindings/gil.h"
#include "bindings/recorder/lookup.h"
#include "core/recorder.h"

namespace tickline::bindings {
namespace tasks {
namespace {

namespace py = pybind11;
using namespace lookup;

py::object call(py::handle function, PyObject* argument = nullptr) {
  if (!function) return {};
  py::object result = checked(call_python([&] {
    return argument ? PyObject_CallOneArg(function.ptr(), argument)
                    : PyObject_CallNoArgs(function.ptr());
  }));
  return result && !result.is_none() ? result : py::object();
}

py::object attribute(py::handle object, PyObject* name) {
  return object ? checked(PyObject_GetAttr(object.ptr(), name)) : py::object();
}

// Reads an attribute as the class `base` defines it, so that no override in a subclass is run.
py::object attribute_of_base(py::handle base, py::handle object, PyObject* name) {
  if (!base || !PyType_Check(base.ptr())) return {};
  auto* type = reinterpret_cast<PyTypeObject*>(base.ptr());
  py::object member =
      PyObject_TypeCheck(object.ptr(), type) ? item(type->tp_dict, name) : py::object();
  descrgetfunc get = member ? Py_TYPE(member.ptr())->tp_descr_get : nullptr;
  return get ? checked(get(member.ptr(), object.ptr(), base.ptr())) : py::object();
}

// How to ask one library for its running task, which may be null, and for that task's name.
struct Library {
  const char* name;
  py::object (*running)();
  py::object (*name_of)(py::handle task);
};

py::object qualified_name(PyFrameObject* frame) {
  py::object code = checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  return py::reinterpret_borrow<py::object>(
      reinterpret_cast<PyCodeObject*>(code.ptr())->co_qualname);
}

// The Task class that is written in Python, which nest_asyncio puts to use, makes a few calls in
// the task's context before it tells asyncio that the task is running.
py::object python_task_about_to_run() {
  PyFrameObject* frame = PyEval_GetFrame();
  if (!frame) return {};
  auto task_of = [](PyFrameObject* method) {
    py::object name = qualified_name(method);
    bool is_step = PyUnicode_CompareWithASCIIString(name.ptr(), "Task.__step") == 0 ||
                   PyUnicode_CompareWithASCIIString(name.ptr(), "Task.__wakeup") == 0;
    return is_step ? checked(compat::local_variable(method, "self")) : py::object();
  };
  if (py::object task = task_of(frame)) return task;
  py::object caller = checked(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  return caller ? task_of(reinterpret_cast<PyFrameObject*>(caller.ptr())) : py::object();
}

py::object running_asyncio_task() {
  py::object loop = call(global<"_asyncio", "_get_running_loop">());
  if (!loop) return {};
#if PY_VERSION_HEX < 0x030C0000
  // Here current_task() is written in Python, so read the dict behind it.
  py::object task = item(global<"_asyncio", "_current_tasks">(), loop);
#else
  py::object task = call(global<"_asyncio", "current_task">(), loop.ptr());
#endif
#if PY_VERSION_HEX >= 0x030E0000
  // Here the Task class that is written in Python keeps a record of its own.
  if (!task) task = item(global<"asyncio.tasks", "_current_tasks">(), loop);
#endif
  return task ? task : python_task_about_to_run();
}

py::object name_of_asyncio_task(py::handle task) {
  py::object get = attribute_of_base(global<"_asyncio", "Task">(), task, interned<"get_name">());
  return get ? call(get) : item(dict_of(task), interned<"_name">());
}

py::object running_trio_task() {
  py::object state = global<"trio._core._run", "GLOBAL_RUN_CONTEXT">();
  py::object task = attribute(state, interned<"task">());
  // trio leaves a task there for a moment after it has yielded, so check that it is running.
  py::object is_running = attribute(attribute(task, interned<"coro">()), interned<"cr_running">());
  return is_running.ptr() == Py_False ? py::object() : task;
}

py::object name_of_trio_task(py::handle task) { return attribute(task, interned<"name">()); }

bool is_main_greenlet(py::handle greenlet) {
  py::object base = global<"greenlet._greenlet", "greenlet">();
  py::object parent = attribute_of_base(base, greenlet, interned<"parent">());
  return !parent || parent.is_none();
}

// Whether the outermost running frame is where `threading` starts an operating-system thread.
// gevent runs its threads as greenlets, and can be recognised because it also replaces get_ident().
bool began_in_threading() {
  py::object ident = global<"threading", "get_ident">();
  if (!ident || !PyCFunction_Check(ident.ptr())) return false;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  auto raw = [&] { return reinterpret_cast<PyFrameObject*>(frame.ptr()); };
  if (!frame) return false;
  while (PyFrameObject* caller = PyFrame_GetBack(raw())) {
    frame = checked(reinterpret_cast<PyObject*>(caller));
  }
  return text_of(qualified_name(raw())) == "Thread._bootstrap";
}

// Checks for greenlets without calling greenlet.getcurrent(). On a thread that has none, that call
// creates a main greenlet, whose clean-up searches the whole heap and can crash without the GIL.
bool may_be_in_greenlet() {
  static constinit thread_local const void* t_own_frames = nullptr;
  static constinit thread_local bool t_has_greenlets = false;
  PyThreadState* thread = PyThreadState_Get();
  if (t_has_greenlets) return true;
  if (thread->context_ver <= 1) return false;  // the thread has never switched
  const void* frames = compat::frame_stack(thread);
  if (!t_own_frames && began_in_threading()) t_own_frames = frames;
  t_has_greenlets = !frames || frames != t_own_frames;
  return t_has_greenlets;
}

py::object running_greenlet() {
  py::object get = global<"greenlet._greenlet", "getcurrent">();
  if (!get || !may_be_in_greenlet()) return {};
  py::object greenlet = call(get);
  return greenlet && !is_main_greenlet(greenlet) ? greenlet : py::object();
}

py::object name_of_greenlet(py::handle greenlet) {
  return item(dict_of(greenlet), interned<"name">());
}

constexpr Library kAsyncio = {"asyncio", running_asyncio_task, name_of_asyncio_task};
constexpr Library kTrio = {"trio", running_trio_task, name_of_trio_task};
constexpr Library kGreenlet = {"greenlet", running_greenlet, name_of_greenlet};

// Greenlets come last, so that a greenlet run by a task, as in SQLAlchemy, stays on the task's
// track.
constexpr const Library* kLibraries[] = {&kAsyncio, &kTrio, &kGreenlet};

struct TaskInfo {
  py::object reference;  // a weak reference, whose callback removes this entry
  TrackId id;
  CpuClock clock = std::make_shared<std::atomic<int64_t>>(0);
  uint64_t log_key = 0;
  py::object name;
};

PyObject* g_task_infos;   // a dict from a task's address to a capsule of its TaskInfo
PyObject* g_on_new_task;  // a list that holds the Python callback, if there is one

PyObject* forget_task(PyObject* address, PyObject*) {
  if (PyDict_DelItem(g_task_infos, address) != 0) PyErr_Clear();
  Py_RETURN_NONE;
}

// The result is valid for as long as the task lives. Returns null if the task does not support weak
// references.
TaskInfo* info_for_task(py::handle task) {
  static std::atomic<TrackId> tracks_made{0};
  static PyMethodDef kForget = {"forget", forget_task, METH_O};
  py::object address = checked(PyLong_FromVoidPtr(task.ptr()));
  if (py::object found = item(g_task_infos, address)) {
    return static_cast<TaskInfo*>(PyCapsule_GetPointer(found.ptr(), nullptr));
  }
  if (!address) return nullptr;
  py::object callback = checked(PyCFunction_New(&kForget, address.ptr()));
  if (!callback) return nullptr;
  py::object reference = checked(PyWeakref_NewRef(task.ptr(), callback.ptr()));
  if (!reference) return nullptr;
  auto* made = new TaskInfo{reference, tracks_made++ % kLastTrack + 1};
  py::capsule owner(made, [](void* own) { delete static_cast<TaskInfo*>(own); });
  // The allocations above may have run a finalizer, whose span has given this task a track already.
  PyObject* kept = PyDict_SetDefault(g_task_infos, address.ptr(), owner.ptr());
  if (!kept) throw py::error_already_set();
  return static_cast<TaskInfo*>(PyCapsule_GetPointer(kept, nullptr));
}

// Tells the Python layer about a new task, so that it can ask the task's library to report task
// switches on this thread.
void report_new_task(const Library& library) {
  py::object callback = checked(compat::item_at(g_on_new_task, 0));
  PyThreadState_EnterTracing(PyThreadState_Get());
  call(callback, py::str(library.name).ptr());
  PyThreadState_LeaveTracing(PyThreadState_Get());
}

void switch_task_clock(py::handle task) {
  TaskInfo* entry = task.is_none() ? nullptr : info_for_task(task);
  if (ThreadLog* log = recorder::thread_log()) {
    log->switch_task_clock(entry ? entry->clock : nullptr);
  }
}

}  // namespace

const void* running_task() { return running_asyncio_task().ptr(); }

Track current(uint64_t log_key, bool is_timed) {
  for (const Library* library : kLibraries) {
    py::object task = library->running();
    if (!task) continue;
    bool is_on_lane = task.ptr() == t_lane.task;
    if (is_on_lane && !is_timed) return {t_lane.id};
    py::object name = library->name_of(task);
    TaskInfo* entry = info_for_task(task);
    if (!entry) return {};
    Track track{entry->id, is_timed ? entry->clock : nullptr};
    if (is_on_lane) return {t_lane.id, track.clock};
    bool is_new = std::exchange(entry->log_key, log_key) != log_key;
    if (is_new || !name.is(entry->name)) {
      entry->name = name;
      track.new_name = text_of(name);
      if (!track.new_name && library != &kAsyncio) {
        std::string_view type = Py_TYPE(task.ptr())->tp_name;
        track.new_name =
            std::string(type.substr(type.rfind('.') + 1)) + "-" + std::to_string(track.id);
      }
    }
    if (is_new && is_timed) report_new_task(*library);
    return track;
  }
  return {};
}

}  // namespace tasks

void bind_tasks(pybind11::module_& module) {
  tasks::g_task_infos = pybind11::dict().release().ptr();
  tasks::g_on_new_task = pybind11::list().release().ptr();
  module.attr("on_new_task") = pybind11::handle(tasks::g_on_new_task);
  module.def("switch_task_clock", tasks::switch_task_clock);
  module.def("attributes_of", [](pybind11::handle object) {
    pybind11::object attributes = lookup::dict_of(object);
    return attributes ? attributes : pybind11::dict();
  });
}

}  // namespace tickline::bindings
