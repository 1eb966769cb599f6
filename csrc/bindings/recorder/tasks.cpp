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

// As the class `base` defines it, whatever a subclass does.
py::object attribute_of_base(py::handle base, py::handle object, PyObject* name) {
  if (!base || !PyType_Check(base.ptr())) return {};
  auto* type = reinterpret_cast<PyTypeObject*>(base.ptr());
  py::object member =
      PyObject_TypeCheck(object.ptr(), type) ? item(type->tp_dict, name) : py::object();
  descrgetfunc get = member ? Py_TYPE(member.ptr())->tp_descr_get : nullptr;
  return get ? checked(get(member.ptr(), object.ptr(), base.ptr())) : py::object();
}

// Each library gives its running task or nothing, and that task's name.
struct Library {
  const char* name;
  py::object (*running)();
  py::object (*name_of)(py::handle task);
};

constexpr Library kAsyncio = {"asyncio",
                              []() -> py::object {
                                py::object loop = call(global<"_asyncio", "_get_running_loop">());
                                if (!loop) return {};
#if PY_VERSION_HEX < 0x030C0000  // where current_task() is written in Python
                                return item(global<"_asyncio", "_current_tasks">(), loop);
#else
                                return call(global<"_asyncio", "current_task">(), loop.ptr());
#endif
                              },
                              [](py::handle task) {
                                py::object get = attribute_of_base(global<"_asyncio", "Task">(),
                                                                   task, interned<"get_name">());
                                return get ? call(get) : item(dict_of(task), interned<"_name">());
                              }};

constexpr Library kTrio = {"trio",
                           []() -> py::object {
                             py::object state = global<"trio._core._run", "GLOBAL_RUN_CONTEXT">();
                             py::object task = attribute(state, interned<"task">());
                             // trio keeps the task there for a moment after its step.
                             py::object is_running = attribute(attribute(task, interned<"coro">()),
                                                               interned<"cr_running">());
                             return is_running.ptr() == Py_False ? py::object() : task;
                           },
                           [](py::handle task) { return attribute(task, interned<"name">()); }};

bool is_main_greenlet(py::handle greenlet) {
  py::object base = global<"greenlet._greenlet", "greenlet">();
  py::object parent = attribute_of_base(base, greenlet, interned<"parent">());
  return !parent || parent.is_none();
}

// Whether the running frames go back to where `threading` began a real thread. gevent makes its
// threads out of greenlets, and replaces get_ident() as it does so.
bool began_in_threading() {
  py::object ident = global<"threading", "get_ident">();
  if (!ident || !PyCFunction_Check(ident.ptr())) return false;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  auto raw = [&] { return reinterpret_cast<PyFrameObject*>(frame.ptr()); };
  if (!frame) return false;
  while (PyFrameObject* caller = PyFrame_GetBack(raw())) {
    frame = checked(reinterpret_cast<PyObject*>(caller));
  }
  py::object code = checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw())));
  return text_of(reinterpret_cast<PyCodeObject*>(code.ptr())->co_qualname) == "Thread._bootstrap";
}

// Asking greenlet would give a thread that has no greenlets a main one, whose clean-up searches the
// whole heap and, without the GIL, can crash.
bool may_be_in_greenlet() {
  static constinit thread_local const void* t_own_frames = nullptr;
  static constinit thread_local bool t_has_greenlets = false;
  PyThreadState* thread = PyThreadState_Get();
  if (t_has_greenlets) return true;
  if (thread->context_ver <= 1) return false;  // it has never switched
  const void* frames = compat::frame_stack(thread);
  if (!t_own_frames && began_in_threading()) t_own_frames = frames;
  return t_has_greenlets = !frames || frames != t_own_frames;
}

constexpr Library kGreenlet = {
    "greenlet",
    []() -> py::object {
      py::object get = global<"greenlet._greenlet", "getcurrent">();
      py::object greenlet = get && may_be_in_greenlet() ? call(get) : py::object();
      return greenlet && !is_main_greenlet(greenlet) ? greenlet : py::object();
    },
    [](py::handle greenlet) { return item(dict_of(greenlet), interned<"name">()); }};

// Greenlets come last, so that one that a task runs, as SQLAlchemy's do, stays on the task's track.
constexpr const Library* kLibraries[] = {&kAsyncio, &kTrio, &kGreenlet};

struct Known {
  py::object reference;  // a weak one, whose callback forgets the task
  TrackId id;
  CpuClock clock = std::make_shared<std::atomic<int64_t>>(0);
  uint64_t place = 0;
  py::object name;
};

PyObject* g_known;        // a capsule of Known, by the task's address
PyObject* g_on_new_task;  // a list, of the callback if there is one

PyObject* forget(PyObject* address, PyObject*) {
  if (PyDict_DelItem(g_known, address) != 0) PyErr_Clear();
  Py_RETURN_NONE;
}

// Good for as long as the task lives. Null for one that takes no weak references.
Known* known(py::handle task) {
  static std::atomic<TrackId> tracks_made{0};
  static PyMethodDef kForget = {"forget", forget, METH_O};
  py::object address = checked(PyLong_FromVoidPtr(task.ptr()));
  if (py::object found = item(g_known, address)) {
    return static_cast<Known*>(PyCapsule_GetPointer(found.ptr(), nullptr));
  }
  py::object callback = address ? checked(PyCFunction_New(&kForget, address.ptr())) : py::object();
  py::object reference =
      callback ? checked(PyWeakref_NewRef(task.ptr(), callback.ptr())) : callback;
  if (!reference) return nullptr;
  auto* made = new Known{reference, tracks_made++ % kLastTrack + 1};
  py::handle{g_known}[address] =
      py::capsule(made, [](void* own) { delete static_cast<Known*>(own); });
  return made;
}

// So that the Python layer can ask the library to report its switches on this thread.
void announce(const Library& library) {
  py::object callback = checked(compat::item_at(g_on_new_task, 0));
  PyThreadState_EnterTracing(PyThreadState_Get());
  call(callback, py::str(library.name).ptr());
  PyThreadState_LeaveTracing(PyThreadState_Get());
}

void switch_task_clock(py::handle task) {
  Known* entry = task.is_none() ? nullptr : known(task);
  if (ThreadLog* log = recorder::thread_log())
    log->switch_task_clock(entry ? entry->clock : nullptr);
}

}  // namespace

Track current(uint64_t place, bool is_timed) {
  for (const Library* library : kLibraries) {
    py::object task = library->running();
    if (!task) continue;
    py::object name = library->name_of(task);
    Known* entry = known(task);
    if (!entry) return {};
    Track track{entry->id, is_timed ? entry->clock : nullptr};
    bool is_new = std::exchange(entry->place, place) != place;
    if (is_new || !name.is(entry->name)) {
      track.new_name = text_of(entry->name = name);
      if (!track.new_name && library != &kAsyncio) {
        std::string_view type = Py_TYPE(task.ptr())->tp_name;
        track.new_name =
            std::string(type.substr(type.rfind('.') + 1)) + "-" + std::to_string(track.id);
      }
    }
    if (is_new && is_timed) announce(*library);
    return track;
  }
  return {};
}

}  // namespace tasks

void bind_tasks(pybind11::module_& module) {
  tasks::g_known = pybind11::dict().release().ptr();
  module.attr("on_new_task") = pybind11::handle(tasks::g_on_new_task = PyList_New(0));
  module.def("switch_task_clock", tasks::switch_task_clock);
  module.def("attributes_of", [](pybind11::handle object) {
    pybind11::object attributes = lookup::dict_of(object);
    return attributes ? attributes : pybind11::dict();
  });
}

}  // namespace tickline::bindings
