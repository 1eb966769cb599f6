// Follows a WSGI request until its body has been sent. These objects are made for every request, so
// they use the C API in place of pybind11 (benchmarks/servers.py).
#include <pybind11/pybind11.h>

#include <charconv>
#include <memory>
#include <new>

#include "bindings/gil.h"
#include "bindings/recorder/asgi.h"
#include "bindings/recorder/lookup.h"
#include "bindings/recorder/request.h"
#include "bindings/recorder/route_name.h"
#include "core/recorder.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

// A context variable, which says what a thread or a greenlet works for outside an event loop. It
// holds a Response or, in pool work, a request and a strand.
PyObject* g_strand_on_thread;

// Stands in for the server's `start_response`, to learn the status and the route.
struct Response {
  PyObject ob_base;
  vectorcallfunc call;
  PyObject* start_response;
  PyObject* environment;  // null once the request has finished
  PyObject* name;         // null until the response has started
  int status;
  Ticks began;
  std::shared_ptr<Request> request;
};

// Stands in for the application's body, for an iterator over that, or for its method `close`.
struct BodyPart {
  PyObject ob_base;
  PyObject* inner;
  Response* response;
};

PyTypeObject ResponseType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject BodyType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject SizedBodyType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject ChunksType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject CloseType = {PyVarObject_HEAD_INIT(nullptr, 0)};

Response* as_response(PyObject* object) { return reinterpret_cast<Response*>(object); }
BodyPart* as_body_part(PyObject* object) { return reinterpret_cast<BodyPart*>(object); }

// This and finish() return false, with the error set, if a signal handler has raised one meanwhile.
bool find_name(Response& self) {
  if (self.name || !self.environment) return true;
  self.name = name_of_wsgi(self.environment);
  return self.name;
}

bool finish(Response& self) {
  static constinit NameSite site = 0;
  if (!find_name(self)) return false;
  if (ThreadLog* log = self.request->log(); log && self.name) {
    NameId turn = log->cached_name(site);
    if (turn == kNoName) turn = log->cache_name_slow(site, Kind::kTurn, kThreadTurn);
    self.request->record_turn(turn, self.began, {});
    self.request->finish(Utf8(self.name), self.status);
  }
  Py_CLEAR(self.environment);
  return true;
}

// The application's error is set, and stays set.
PyObject* fail(Response& self) {
  py::error_scope raised;
  if (!self.status) self.status = kServerError;
  if (!finish(self)) PyErr_Clear();
  return nullptr;
}

PyObject* start_response(PyObject* object, PyObject* const* given, size_t count, PyObject* keys) {
  Response& self = *as_response(object);
  if (!self.start_response) return PyErr_Format(PyExc_RuntimeError, "the request is over");
  if (PyVectorcall_NARGS(count) > 0 && PyUnicode_Check(given[0])) {
    Utf8 status(given[0]);
    std::string_view code = std::string_view(status).substr(0, 3);
    std::from_chars(code.data(), code.data() + code.size(), self.status);
  }
  if (!find_name(self)) return nullptr;
  return call_python([&] { return PyObject_Vectorcall(self.start_response, given, count, keys); });
}

// Takes over the reference to `inner`, which it returns itself if there is no memory.
PyObject* stand_in(PyTypeObject& type, PyObject* inner, Response& response) {
  BodyPart* self = inner ? PyObject_GC_New(BodyPart, &type) : nullptr;
  if (!self && inner) PyErr_Clear();
  if (!self) return inner;
  self->inner = inner;
  self->response = as_response(Py_NewRef(&response.ob_base));
  PyObject_GC_Track(self);
  return &self->ob_base;
}

PyObject* iterate(PyObject* body) {
  BodyPart& self = *as_body_part(body);
  PyObject* chunks = call_python([&] { return PyObject_GetIter(self.inner); });
  return chunks ? stand_in(ChunksType, chunks, *self.response) : fail(*self.response);
}

PyObject* next_chunk(PyObject* chunks) {
  BodyPart& self = *as_body_part(chunks);
  if (PyObject* chunk = call_python([&] { return PyIter_Next(self.inner); })) return chunk;
  if (PyErr_Occurred()) return fail(*self.response);
  finish(*self.response);
  return nullptr;
}

PyObject* finish_and_call(Response& response, py::handle close) {
  if (!finish(response)) return nullptr;
  if (!close || close.is_none()) Py_RETURN_NONE;
  return call_python([&] { return PyObject_CallNoArgs(close.ptr()); });
}

py::object close_of(PyObject* body) {
  if (PyList_CheckExact(body)) return {};  // which saves making an exception
  return checked(PyObject_GetAttr(body, interned<"close">()));
}

// Returns what to give the server, so that the request ends once that has been sent.
PyObject* ending_with(PyObject* body, Response& response) {
  py::object file_wrapper = item(response.environment, interned<"wsgi.file_wrapper">());
  if (file_wrapper.ptr() != reinterpret_cast<PyObject*>(Py_TYPE(body))) {
    // Some servers work out a missing Content-Length if the body has one chunk.
    bool is_sized = PyType_GetSlot(Py_TYPE(body), Py_sq_length);
    return stand_in(is_sized ? SizedBodyType : BodyType, body, response);
  }
  // A server sends a file faster if it recognises its own wrapper, so that must stay.
  py::object own = close_of(body);
  py::object close = checked(stand_in(CloseType, Py_NewRef(own ? own.ptr() : Py_None), response));
  if (PyObject_SetAttr(body, interned<"close">(), close.ptr()) == 0) return body;
  PyErr_Clear();
  if (!finish(response)) Py_CLEAR(body);
  return body;
}

// A copy of a request's context can outlive it, as in a thread that it started on a Python whose
// threads inherit their context. So this returns null once the request has finished.
py::object strand_on_thread() {
  PyObject* value = nullptr;
  PyContextVar_Get(g_strand_on_thread, nullptr, &value);
  py::object strand = checked(value);
  if (!strand) return {};
  const Request& request = Py_IS_TYPE(value, &ResponseType)
                               ? *as_response(value)->request
                               : py::handle(PyTuple_GET_ITEM(value, 0)).cast<Request&>();
  return request.log() ? strand : py::object();
}

// Returns null if there is no memory, or the recording has just stopped.
py::object begin_response(PyObject* environment, PyObject* start) try {
  Response* self = PyObject_GC_New(Response, &ResponseType);
  if (!self) return checked(nullptr);
  self->call = start_response;
  self->start_response = Py_NewRef(start);
  self->environment = Py_NewRef(environment);
  self->name = nullptr;
  self->status = 0;
  self->began = clock::now();
  new (&self->request) std::shared_ptr<Request>;
  PyObject_GC_Track(self);
  py::object response = checked(&self->ob_base);
  ThreadLog* log = recorder::thread_log();
  if (!log) return {};
  self->request = std::make_shared<Request>(*log, self->began, 0);
  return response;
} catch (const std::bad_alloc&) {
  return {};
}

// serve_wsgi(app, environ, start_response)
PyObject* serve_wsgi(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "a WSGI application takes 2 arguments");
  auto call_app = [&](PyObject* start) {
    PyObject* given[] = {arguments[1], start};
    return call_python([&] { return PyObject_Vectorcall(arguments[0], given, 2, nullptr); });
  };
  ThreadLog* log = recorder::thread_log();
  if (!log || log->recording().paused() || strand_on_thread() || running_strand()) {
    return call_app(arguments[2]);
  }
  py::object response = begin_response(arguments[1], arguments[2]);
  if (!response) return call_app(arguments[2]);
  py::object token = checked(PyContextVar_Set(g_strand_on_thread, response.ptr()));
  PyObject* body = call_app(response.ptr());
  if (token) {
    py::error_scope raised;
    if (PyContextVar_Reset(g_strand_on_thread, token.ptr()) != 0) PyErr_Clear();
  }
  Response& self = *as_response(response.ptr());
  return body ? ending_with(body, self) : fail(self);
}

int clear_response(PyObject* self) {
  Py_CLEAR(as_response(self)->start_response);
  Py_CLEAR(as_response(self)->environment);
  return 0;
}

bool ready_response_type() {
  ResponseType.tp_name = "tickline.request_start_response";
  ResponseType.tp_basicsize = sizeof(Response);
  ResponseType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL;
  ResponseType.tp_vectorcall_offset = offsetof(Response, call);
  ResponseType.tp_call = PyVectorcall_Call;
  ResponseType.tp_clear = clear_response;
  ResponseType.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(as_response(self)->start_response);
    Py_VISIT(as_response(self)->environment);
    return 0;
  };
  ResponseType.tp_dealloc = [](PyObject* self) {
    PyObject_GC_UnTrack(self);
    clear_response(self);
    Py_XDECREF(as_response(self)->name);
    std::destroy_at(&as_response(self)->request);
    PyObject_GC_Del(self);
  };
  return PyType_Ready(&ResponseType) == 0;
}

// Like a tuple, a part never changes, so the collector breaks a cycle at some other object.
bool ready_part_type(PyTypeObject& type, const char* name) {
  type.tp_name = name;
  type.tp_basicsize = sizeof(BodyPart);
  type.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(as_body_part(self)->inner);
    Py_VISIT(as_body_part(self)->response);
    return 0;
  };
  type.tp_dealloc = [](PyObject* self) {
    PyObject_GC_UnTrack(self);
    Py_DECREF(as_body_part(self)->inner);
    Py_DECREF(as_body_part(self)->response);
    PyObject_GC_Del(self);
  };
  return PyType_Ready(&type) == 0;
}

bool ready_part_types() {
  auto close = [](PyObject* self, PyObject*) {
    return finish_and_call(*as_body_part(self)->response, close_of(as_body_part(self)->inner));
  };
  static PyMethodDef methods[] = {{"close", close, METH_NOARGS}, {}};
  static PySequenceMethods sized = {
      .sq_length = [](PyObject* self) { return PyObject_Length(as_body_part(self)->inner); }};
  BodyType.tp_iter = SizedBodyType.tp_iter = iterate;
  BodyType.tp_methods = SizedBodyType.tp_methods = methods;
  SizedBodyType.tp_as_sequence = &sized;
  ChunksType.tp_iter = PyObject_SelfIter;
  ChunksType.tp_iternext = next_chunk;
  CloseType.tp_call = [](PyObject* self, PyObject*, PyObject*) {
    return finish_and_call(*as_body_part(self)->response, as_body_part(self)->inner);
  };
  return ready_part_type(BodyType, "tickline.request_body") &&
         ready_part_type(SizedBodyType, "tickline.request_sized_body") &&
         ready_part_type(ChunksType, "tickline.request_chunks") &&
         ready_part_type(CloseType, "tickline.request_close");
}

py::object current_strand() {
  py::object strand = running_strand();
  if (!strand) strand = strand_on_thread();
  if (!strand) return py::none();
  if (!Py_IS_TYPE(strand.ptr(), &ResponseType)) return strand;
  return py::make_tuple(as_response(strand.ptr())->request, 0);
}

}  // namespace

void bind_wsgi(py::module_& module) {
  static PyMethodDef functions[] = {
      {"serve_wsgi", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(serve_wsgi)),
       METH_FASTCALL},
      {}};
  g_strand_on_thread = PyContextVar_New("tickline", nullptr);
  if (!g_strand_on_thread || !ready_response_type() || !ready_part_types() ||
      PyModule_AddFunctions(module.ptr(), functions) != 0) {
    throw py::error_already_set();
  }
  module.attr("strand_on_thread") = py::handle(g_strand_on_thread);
  module.def("current_strand", current_strand);
}

}  // namespace tickline::bindings
