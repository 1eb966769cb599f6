// Follows an ASGI request through the turns of its tasks. These objects are made for every request,
// so they use the C API in place of pybind11 (benchmarks/servers.py).
#include "bindings/recorder/asgi.h"

#include <pybind11/pybind11.h>

#include <memory>
#include <new>

#include "bindings/gil.h"
#include "bindings/recorder/await_chain.h"
#include "bindings/recorder/lookup.h"
#include "bindings/recorder/python_thread.h"
#include "bindings/recorder/request.h"
#include "bindings/recorder/route_name.h"
#include "bindings/recorder/tasks.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

PyObject* g_await_namer;

// Stands in for the server's `send`, to learn the status and when the response is complete.
struct Sender {
  PyObject ob_base;
  vectorcallfunc call;
  PyObject *send, *scope;
  int status;
  std::shared_ptr<Request> request;
};

enum class Part {
  kOwnTask,   // the application's coroutine
  kNewTask,   // that of a task which the request has started
  kLastSend,  // the sending of the end of the response
};

// Stands in for a coroutine, and passes everything on to it.
struct Follower {
  PyObject ob_base;
  PyObject* coroutine;
  Sender* sender;  // null for a new task, which may long outlive the request's scope
  Part part;
  Strand strand;
  std::shared_ptr<Request> request;
  AwaitChain chain;
  Ticks suspended_at;
  const void* task;
};

PyTypeObject SenderType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject FollowerType = {PyVarObject_HEAD_INIT(nullptr, 0)};

Follower* as_follower(PyObject* object) { return reinterpret_cast<Follower*>(object); }
Sender* as_sender(PyObject* object) { return reinterpret_cast<Sender*>(object); }

struct Turn {
  Follower* follower;
  Ticks start;
};

constinit thread_local Turn t_turn{};

bool is_in_open_request() { return t_turn.follower && t_turn.follower->request->log(); }

void record_last_turn(Request& request) {
  static constinit NameSite site = 0;
  ThreadLog* log = request.log();
  if (!log || !t_turn.follower || t_turn.follower->request.get() != &request) return;
  NameId name = log->cached_name(site);
  if (name == kNoName) name = log->cache_name_slow(site, Kind::kTurn, kLastTurn);
  request.record_turn(name, t_turn.start, t_turn.follower->strand);
}

// Returns false, with the error set, if a signal handler has raised one meanwhile.
bool finish(Sender& sender) {
  if (!sender.scope || !sender.request->log()) return true;
  PyObject* name = name_of_asgi(sender.scope);
  if (!name) return false;
  record_last_turn(*sender.request);
  sender.request->finish(Utf8(name), sender.status);
  Py_DECREF(name);
  return true;
}

bool record_suspension(Follower& self) try {
  if (!self.request->log()) {
    self.chain.clear();
    return true;
  }
  size_t same = self.chain.read(self.coroutine);
  self.chain.count_new_calls(same);
  self.request->record_turn(self.chain.name(g_await_namer), t_turn.start, self.strand, same);
  self.suspended_at = clock::now();
  return true;
} catch (py::error_already_set& error) {
  error.restore();
  return false;
} catch (const std::exception&) {
  return true;  // out of memory, so this turn is not recorded
}

// An error that is set is the coroutine's own, and stays set.
bool record_end(Follower& self, bool has_failed) {
  if (has_failed) {
    py::error_scope raised;
    if (self.part == Part::kOwnTask && !self.sender->status) self.sender->status = kServerError;
    if (!record_end(self, false)) PyErr_Clear();
    return true;
  }
  self.chain.clear();
  if (self.part != Part::kNewTask) return finish(*self.sender);
  record_last_turn(*self.request);
  return true;
}

void forget_running_task() {
  if (ThreadLog* log = recorder::thread_log()) python_state(*log).context_version = 0;
}

// `resume` runs the coroutine, and returns what PyIter_Send() does.
template <class Resume>
PySendResult take_turn(Follower& self, PyObject** result, Resume resume) {
  if (!self.coroutine) {
    PyErr_SetString(PyExc_RuntimeError, "cannot reuse already awaited coroutine");
    return *result = nullptr, PYGEN_ERROR;
  }
  Turn outer_turn = t_turn;
  tasks::Lane outer_lane = tasks::t_lane;
  bool has_lane = self.part == Part::kOwnTask && self.task;
  if (self.part != Part::kLastSend) t_turn = {&self, clock::now()};
  if (has_lane) tasks::t_lane = {self.task, self.request->lane()}, forget_running_task();
  try {
    if (self.suspended_at && self.request->log()) self.chain.record_suspension(self.suspended_at);
  } catch (const std::exception&) {
    // Out of memory, so this time is in no coroutine's row.
  }

  PySendResult outcome = call_python(resume);

  bool is_suspended = outcome == PYGEN_NEXT, is_sound = true;
  if (!is_suspended) is_sound = record_end(self, outcome == PYGEN_ERROR);
  if (is_suspended && self.part != Part::kLastSend) is_sound = record_suspension(self);
  t_turn = outer_turn;
  if (has_lane) tasks::t_lane = outer_lane, forget_running_task();
  if (!is_suspended && self.part == Part::kOwnTask) {
    self.part = Part::kLastSend;  // so that resuming it by mistake gives no lane back twice
    try {
      give_back_lane(self.request->lane());
    } catch (const std::bad_alloc&) {
      // Out of memory, so this lane stays empty.
    }
  }
  if (is_sound) return outcome;
  Py_CLEAR(*result);
  return PYGEN_ERROR;
}

PySendResult follower_send(PyObject* self, PyObject* value, PyObject** result) {
  Follower& follower = *as_follower(self);
  return take_turn(follower, result,
                   [&] { return PyIter_Send(follower.coroutine, value, result); });
}

// Turns what PyIter_Send() returns into what the method `send` does.
PyObject* as_method_result(PySendResult outcome, PyObject* result) {
  if (outcome != PYGEN_RETURN) return result;
  if (PyObject* stop = PyObject_CallOneArg(PyExc_StopIteration, result)) {
    PyErr_SetObject(PyExc_StopIteration, stop);
    Py_DECREF(stop);
  }
  Py_DECREF(result);
  return nullptr;
}

PyObject* send_method(PyObject* self, PyObject* value) {
  PyObject* result;
  PySendResult outcome = follower_send(self, value, &result);
  return as_method_result(outcome, result);
}

PyObject* throw_method(PyObject* self, PyObject* arguments) {
  Follower& follower = *as_follower(self);
  PyObject* result;
  take_turn(follower, &result, [&] {
    PyObject* method = PyObject_GetAttr(follower.coroutine, interned<"throw">());
    result = method ? PyObject_Call(method, arguments, nullptr) : nullptr;
    Py_XDECREF(method);
    return result ? PYGEN_NEXT : PYGEN_ERROR;
  });
  return result;
}

// Libraries look at a task's coroutine, and so must find its name, its frame and its `close`.
PyObject* get_follower_attribute(PyObject* self, PyObject* name) {
  PyObject* own = PyObject_GenericGetAttr(self, name);
  PyObject* coroutine = as_follower(self)->coroutine;
  if (own || !coroutine || !PyErr_ExceptionMatches(PyExc_AttributeError)) return own;
  PyErr_Clear();
  return PyObject_GetAttr(coroutine, name);
}

PyObject* close_method(PyObject* self, PyObject*) {
  Follower& follower = *as_follower(self);
  follower.chain.clear();
  if (!follower.coroutine) Py_RETURN_NONE;
  return PyObject_CallMethodNoArgs(follower.coroutine, interned<"close">());
}

// Takes over the reference to `coroutine`, which it returns itself if there is no memory.
PyObject* follow(PyObject* coroutine, Part part, std::shared_ptr<Request> request, Sender* sender,
                 Strand strand = {}) {
  Follower* self = PyObject_GC_New(Follower, &FollowerType);
  if (!self) return PyErr_Clear(), coroutine;
  self->coroutine = coroutine;
  self->sender = as_sender(Py_XNewRef(sender));
  self->part = part;
  self->strand = strand;
  new (&self->request) std::shared_ptr(std::move(request));
  new (&self->chain) AwaitChain;
  self->suspended_at = 0;
  self->task = nullptr;
  PyObject_GC_Track(self);
  return &self->ob_base;
}

// Returns what runs when `awaitable` is awaited, or null if that is not known.
PyObject* coroutine_of(PyObject* awaitable) {
  if (PyCoro_CheckExact(awaitable)) return Py_NewRef(awaitable);
  PyAsyncMethods* methods = Py_TYPE(awaitable)->tp_as_async;
  PyObject* iterator = methods && methods->am_await ? methods->am_await(awaitable) : nullptr;
  return checked(iterator).release().ptr();
}

PyObject* send(PyObject* object, PyObject* const* arguments, size_t count, PyObject* keys) {
  Sender& self = *as_sender(object);
  if (!self.send) return PyErr_Format(PyExc_RuntimeError, "the request is over");
  bool is_last = false;
  PyObject* message = PyVectorcall_NARGS(count) == 1 ? arguments[0] : nullptr;
  if (py::object type = item(message, interned<"type">()); type && PyUnicode_Check(type.ptr())) {
    auto is = [&](const char* name) { return !PyUnicode_CompareWithASCIIString(type.ptr(), name); };
    if (is("http.response.body")) {
      py::object more = item(message, interned<"more_body">());
      is_last = !more || more.ptr() == Py_False || more.is_none();
    } else if (py::object status = item(message, interned<"status">())) {
      int overflow;
      long code =
          PyLong_Check(status.ptr()) ? PyLong_AsLongAndOverflow(status.ptr(), &overflow) : 0;
      self.status = code > 0 && code < 1000 ? static_cast<int>(code) : 0;
    } else {
      is_last = is("http.response.pathsend");
    }
  }
  PyObject* sending = PyObject_Vectorcall(self.send, arguments, count, keys);
  if (!sending || !is_last || !PyCoro_CheckExact(sending)) return sending;
  return follow(sending, Part::kLastSend, self.request, &self);
}

bool is_http(PyObject* scope) {
  py::object type = item(scope, interned<"type">());
  return type && PyUnicode_Check(type.ptr()) &&
         !PyUnicode_CompareWithASCIIString(type.ptr(), "http");
}

// `arguments` are the application's three. `arrived` is 0 unless the server has told it. Then the
// application may be a part of another, whose request this is.
PyObject* serve(PyObject* app, Ticks arrived, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "an ASGI application takes 3 arguments");
  PyObject* scope = arguments[0];
  auto pass_on = [&] { return PyObject_Vectorcall(app, arguments, 3, nullptr); };
  ThreadLog* log = recorder::thread_log();
  if (!log || log->recording().paused() || !is_http(scope)) return pass_on();
  if (!arrived && is_in_open_request()) return pass_on();

  Sender* sender = PyObject_GC_New(Sender, &SenderType);
  if (!sender) return PyErr_Clear(), pass_on();
  sender->call = send;
  sender->send = Py_NewRef(arguments[2]);
  sender->scope = Py_NewRef(scope);
  sender->status = 0;
  new (&sender->request) std::shared_ptr<Request>;
  PyObject_GC_Track(sender);
  try {
    Ticks start = arrived ? arrived : clock::now();
    if ((log = recorder::thread_log()))
      sender->request = std::make_shared<Request>(*log, start, take_lane());
  } catch (const std::bad_alloc&) {
    // Out of memory, so this request is not recorded.
  }
  PyObject* given[] = {scope, arguments[1], sender->request ? &sender->ob_base : arguments[2]};
  PyObject* serving = PyObject_Vectorcall(app, given, 3, nullptr);
  if (PyObject* coroutine = serving && sender->request ? coroutine_of(serving) : nullptr) {
    Py_SETREF(serving, follow(coroutine, Part::kOwnTask, sender->request, sender));
    if (serving != coroutine) as_follower(serving)->task = tasks::running_task();
  }
  Py_DECREF(sender);
  return serving;
}

template <auto kFunction>
PyMethodDef fast_function(const char* name) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kFunction)),
          METH_FASTCALL};
}

PyObject* serve_asgi(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  return serve(count ? arguments[0] : nullptr, 0, arguments + 1, count - 1);
}

// `bound` has the application, and the time of arrival.
PyObject* serve_arrived(PyObject* bound, PyObject* const* arguments, Py_ssize_t count) {
  Ticks arrived = PyLong_AsUnsignedLongLongMask(PyTuple_GET_ITEM(bound, 1));
  return serve(PyTuple_GET_ITEM(bound, 0), arrived, arguments, count);
}

PyMethodDef g_serve_arrived = fast_function<serve_arrived>("serve_asgi");

// The argument after `self`, or null if a method was given none.
PyObject* first_argument(PyObject* arguments) {
  bool has_one = PyTuple_Check(arguments) && PyTuple_GET_SIZE(arguments) > 1;
  return has_one ? PyTuple_GET_ITEM(arguments, 1) : nullptr;
}

// Takes over the reference to `first`.
PyObject* with_first_argument(PyObject* arguments, PyObject* first) {
  py::object owned = py::reinterpret_steal<py::object>(first);
  PyObject* changed = first ? PyTuple_New(PyTuple_GET_SIZE(arguments)) : nullptr;
  for (Py_ssize_t at = 0; changed && at < PyTuple_GET_SIZE(changed); ++at) {
    PyTuple_SET_ITEM(changed, at, Py_NewRef(at == 1 ? first : PyTuple_GET_ITEM(arguments, at)));
  }
  return changed;
}

PyObject* with_arrival(PyObject*, PyObject* arguments) {
  PyObject* app = first_argument(arguments);
  if (!app) Py_RETURN_NONE;
  py::object now = checked(PyLong_FromUnsignedLongLong(clock::now()));
  py::object bound = checked(now ? PyTuple_Pack(2, app, now.ptr()) : nullptr);
  if (!bound) Py_RETURN_NONE;
  return with_first_argument(arguments, PyCFunction_New(&g_serve_arrived, bound.ptr()));
}

PyObject* with_followed_task(PyObject*, PyObject* arguments) {
  PyObject* coroutine = first_argument(arguments);
  if (!coroutine || !PyCoro_CheckExact(coroutine) || !is_in_open_request()) Py_RETURN_NONE;
  Follower& parent = *t_turn.follower;
  Strand strand = parent.request->branch_from(parent.strand.number);
  return with_first_argument(
      arguments, follow(Py_NewRef(coroutine), Part::kNewTask, parent.request, nullptr, strand));
}

PyObject* create_followed_task(PyObject* create_task, PyObject* arguments, PyObject* keywords) {
  py::object changed = checked(with_followed_task(nullptr, arguments));
  if (changed && !changed.is_none()) arguments = changed.ptr();
  return call_python([&] { return PyObject_Call(create_task, arguments, keywords); });
}

int clear_follower(PyObject* self) {
  as_follower(self)->chain.clear();
  Py_CLEAR(as_follower(self)->coroutine);
  return 0;
}

int clear_sender(PyObject* self) {
  Py_CLEAR(as_sender(self)->send);
  Py_CLEAR(as_sender(self)->scope);
  return 0;
}

bool ready_types() {
  static PyAsyncMethods awaiting = {.am_await = PyObject_SelfIter, .am_send = follower_send};
  static PyMethodDef methods[] = {{"send", send_method, METH_O},
                                  {"throw", throw_method, METH_VARARGS},
                                  {"close", close_method, METH_NOARGS},
                                  {}};
  FollowerType.tp_name = "tickline.request_coroutine";
  FollowerType.tp_basicsize = sizeof(Follower);
  FollowerType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC;
  FollowerType.tp_as_async = &awaiting;
  FollowerType.tp_methods = methods;
  FollowerType.tp_getattro = get_follower_attribute;
  FollowerType.tp_iter = PyObject_SelfIter;
  FollowerType.tp_iternext = [](PyObject* self) { return send_method(self, Py_None); };
  FollowerType.tp_clear = clear_follower;
  FollowerType.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(as_follower(self)->coroutine);
    Py_VISIT(as_follower(self)->sender);
    return as_follower(self)->chain.traverse(visit, arg);
  };
  FollowerType.tp_dealloc = [](PyObject* self) {
    PyObject_GC_UnTrack(self);
    clear_follower(self);
    Py_XDECREF(as_follower(self)->sender);
    std::destroy_at(&as_follower(self)->request);
    std::destroy_at(&as_follower(self)->chain);
    PyObject_GC_Del(self);
  };

  SenderType.tp_name = "tickline.request_send";
  SenderType.tp_basicsize = sizeof(Sender);
  SenderType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL;
  SenderType.tp_vectorcall_offset = offsetof(Sender, call);
  SenderType.tp_call = PyVectorcall_Call;
  SenderType.tp_clear = clear_sender;
  SenderType.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(as_sender(self)->send);
    Py_VISIT(as_sender(self)->scope);
    return 0;
  };
  SenderType.tp_dealloc = [](PyObject* self) {
    PyObject_GC_UnTrack(self);
    clear_sender(self);
    std::destroy_at(&as_sender(self)->request);
    PyObject_GC_Del(self);
  };
  return PyType_Ready(&FollowerType) == 0 && PyType_Ready(&SenderType) == 0;
}

}  // namespace

PyObject* wrapped_coroutine(PyObject* object) {
  return Py_IS_TYPE(object, &FollowerType) ? as_follower(object)->coroutine : nullptr;
}

py::object running_strand() {
  if (!is_in_open_request()) return {};
  return py::make_tuple(t_turn.follower->request, t_turn.follower->strand.number);
}

void bind_asgi(py::module_& module) {
  static PyMethodDef functions[] = {fast_function<serve_asgi>("serve_asgi"),
                                    {"with_arrival", with_arrival, METH_O},
                                    {"with_followed_task", with_followed_task, METH_O},
                                    {}};
  if (!ready_types() || PyModule_AddFunctions(module.ptr(), functions) != 0) {
    throw py::error_already_set();
  }
  module.def("set_await_namer", [](py::function namer) { g_await_namer = namer.release().ptr(); });
  module.def("following_tasks", [](py::object create_task) {
    static PyMethodDef method = {
        "create_task",
        reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(create_followed_task)),
        METH_VARARGS | METH_KEYWORDS};
    py::object function = checked(PyCFunction_New(&method, create_task.ptr()));
    if (py::object made = checked(function ? PyInstanceMethod_New(function.ptr()) : nullptr))
      return made;
    throw std::bad_alloc();
  });
}

}  // namespace tickline::bindings
