#include "bindings/recorder/span.h"

#include <cstddef>
#include <new>
#include <string>

#include "bindings/recorder/arguments.h"
#include "bindings/recorder/python_thread.h"
#include "bindings/recorder/scope_relay.h"
#include "bindings/recorder/span_cache.h"

namespace tickline::bindings {

PyTypeObject SpanType = {PyVarObject_HEAD_INIT(nullptr, 0)};

namespace {

// A span's __enter__ or __exit__.
struct Edge {
  PyObject ob_base;
  vectorcallfunc call;
  Span* span;
};

// Stands in the type's dict and hands out edges, sparing `with` two bound methods per use.
struct EdgeDescriptor {
  PyObject ob_base;
  vectorcallfunc edge_call;
  PyObject* Span::* ready_made;
};

PyTypeObject EdgeType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject EdgeDescriptorType = {PyVarObject_HEAD_INIT(nullptr, 0)};

Span* span_of(PyObject* edge) { return reinterpret_cast<Edge*>(edge)->span; }

// Plain values run no Python code as they are encoded.
std::string_view arguments_of(Span* span, std::string& scratch) {
  if (span->json) return {PyBytes_AS_STRING(span->json), static_cast<size_t>(Py_SIZE(span->json))};
  if (span->keys) encode_arguments(span->keys, span->values(), scratch);
  return scratch;
}

[[gnu::noinline]] void begin_with_payload(Span* span) {
  std::string scratch;
  std::string_view arguments = arguments_of(span, scratch);
  ThreadLog* log = python_log();
  if (!log) return;
  NameId name = log->cached_name(span->site);
  if (name == kNoName) {
    name = log->name(span->kind, Utf8(span->name));
    log->cache_name(span->site, name);
  }
  if (span->kind == Kind::kTask) {
    log->put(Op::kBeginTask, name, {span->number, log->name(Kind::kEnqueue, Utf8(span->queue))});
  } else if (span->kind == Kind::kHostCopy) {
    log->put(Op::kBeginCopy, name, {span->number});
  } else {
    log->put(Op::kBegin, name, {}, arguments);
  }
}

[[gnu::always_inline]] inline PyObject* enter(PyObject* edge, PyObject* const*, size_t, PyObject*) {
  Span* span = span_of(edge);
  if (ThreadLog* log = python_log()) {
    if (span->is_plain) [[likely]] {
      log->put(Tag::kBegin, name_at(*log, span->site, span->kind, span->name));
    } else {
      begin_with_payload(span);
    }
  }
  return Py_NewRef(span);
}

[[gnu::always_inline]] inline PyObject* exit(PyObject* edge, PyObject* const*, size_t, PyObject*) {
  if (ThreadLog* log = python_log()) {
    Span* span = span_of(edge);
    log->put(Tag::kEnd, name_at(*log, span->site, span->kind, span->name));
  }
  Py_RETURN_NONE;
}

// Scopes have entry points of their own, so that other spans pay nothing for the relay.
PyObject* enter_scope(PyObject* edge, PyObject* const*, size_t, PyObject*) {
  if (relays_scopes() && !relay_scope_slow("begin", span_of(edge))) return nullptr;
  return enter(edge, nullptr, 0, nullptr);
}

PyObject* exit_scope(PyObject* edge, PyObject* const*, size_t, PyObject*) {
  PyObject* none = exit(edge, nullptr, 0, nullptr);
  if (relays_scopes() && !relay_scope_slow("end", span_of(edge))) Py_CLEAR(none);
  return none;
}

vectorcallfunc for_kind(const Span* span, vectorcallfunc call) {
  if (span->kind != Kind::kScope) return call;
  return call == enter ? enter_scope : exit_scope;
}

PyObject* new_edge(Span* span, vectorcallfunc call) {
  Edge* edge = PyObject_New(Edge, &EdgeType);
  if (!edge) return nullptr;
  edge->call = for_kind(span, call);
  edge->span = as_span(Py_NewRef(span));
  return &edge->ob_base;
}

void free_edge(PyObject* edge) {
  Py_DECREF(span_of(edge));
  PyObject_Free(edge);
}

PyObject* get_edge(PyObject* self, PyObject* object, PyObject*) {
  if (!object || !Py_IS_TYPE(object, &SpanType)) return Py_NewRef(self);
  auto* descriptor = reinterpret_cast<EdgeDescriptor*>(self);
  Span* span = as_span(object);
  PyObject* ready = may_use_edges(*span) ? span->*descriptor->ready_made : nullptr;
  return ready ? Py_NewRef(ready) : new_edge(span, descriptor->edge_call);
}

// For `type(span).__enter__(span)`, as contextlib.ExitStack spells it.
PyObject* call_unbound(PyObject* self, PyObject* arguments, PyObject*) {
  PyObject* object = PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0) : Py_None;
  if (!Py_IS_TYPE(object, &SpanType)) return PyErr_Format(PyExc_TypeError, "expected a span");
  Edge edge{{}, nullptr, as_span(object)};
  vectorcallfunc call = for_kind(edge.span, reinterpret_cast<EdgeDescriptor*>(self)->edge_call);
  return call(&edge.ob_base, nullptr, 0, nullptr);
}

bool add_descriptor(const char* name, vectorcallfunc call, PyObject* Span::* ready_made) {
  auto* descriptor = PyObject_New(EdgeDescriptor, &EdgeDescriptorType);
  if (!descriptor) return false;
  descriptor->edge_call = call;
  descriptor->ready_made = ready_made;
  return PyDict_SetItemString(SpanType.tp_dict, name, &descriptor->ob_base) == 0;
}

void free_span(PyObject* object) {
  Span* span = as_span(object);
  for (Py_ssize_t at = 0; span->keys && at < PyTuple_GET_SIZE(span->keys); ++at) {
    Py_DECREF(span->values()[at]);
  }
  for (PyObject* field : {span->name, span->keys, span->json, span->queue, span->exit}) {
    Py_XDECREF(field);
  }
  PyObject_Free(object);
}

PyObject* call_span(PyObject* span, PyObject* arguments, PyObject* keywords) {
  if (PyTuple_GET_SIZE(arguments) != 1 || (keywords && PyDict_GET_SIZE(keywords))) {
    return PyErr_Format(PyExc_TypeError, "as a decorator, a span takes one function");
  }
  return decorate(span, PyTuple_GET_ITEM(arguments, 0));
}

PyObject* repr_span(PyObject* span) {
  return PyUnicode_FromFormat("<tickline span %R>", as_span(span)->name);
}

// A decorated function's closure holds its span, and cloudpickle sends closures to workers.
PyObject* reduce_span(PyObject* object, PyObject*) {
  Span* span = as_span(object);
  std::string scratch;
  std::string_view json = arguments_of(span, scratch);
  PyObject* module = PyImport_ImportModule("tickline._recorder");
  PyObject* make = module ? PyObject_GetAttrString(module, "make_span") : nullptr;
  Py_XDECREF(module);
  return Py_BuildValue(
      "N(iOLON)", make, static_cast<int>(span->kind), span->name,
      static_cast<long long>(span->number), span->queue ? span->queue : span->name,
      PyBytes_FromStringAndSize(json.data(), static_cast<Py_ssize_t>(json.size())));
}

PyObject* get_name(PyObject* span, void*) { return Py_NewRef(as_span(span)->name); }

}  // namespace

Span* new_span(Kind kind, PyObject* name, Py_ssize_t room_for_values) {
  PyObject* exact_name = PyUnicode_FromObject(name);
  if (!exact_name) return nullptr;
  void* memory = PyObject_Malloc(sizeof(Span) + room_for_values * sizeof(PyObject*));
  if (!memory) {
    Py_DECREF(exact_name);
    return as_span(PyErr_NoMemory());
  }
  auto* span = new (memory) Span{.name = exact_name, .kind = kind, .is_plain = true};
  return as_span(PyObject_Init(&span->ob_base, &SpanType));
}

void make_edges(Span* span) {
  span->enter = new_edge(span, enter);
  span->exit = new_edge(span, exit);
  PyErr_Clear();  // without them it is only slower
}

PyObject* decorate(PyObject* span, PyObject* function) {
  PyObject* module = PyImport_ImportModule("tickline._capture.decorating");
  if (!module) return nullptr;
  PyObject* wrapper = PyObject_CallMethod(module, "decorate", "OO", span, function);
  Py_DECREF(module);
  return wrapper;
}

bool ready_span_types() {
  EdgeType.tp_name = "tickline.span_edge";
  EdgeType.tp_basicsize = sizeof(Edge);
  EdgeType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL;
  EdgeType.tp_vectorcall_offset = offsetof(Edge, call);
  EdgeType.tp_call = PyVectorcall_Call;
  EdgeType.tp_dealloc = free_edge;

  EdgeDescriptorType.tp_name = "tickline.span_edge_descriptor";
  EdgeDescriptorType.tp_basicsize = sizeof(EdgeDescriptor);
  EdgeDescriptorType.tp_descr_get = get_edge;
  EdgeDescriptorType.tp_call = call_unbound;

  static PyMethodDef methods[] = {{"__reduce__", reduce_span, METH_NOARGS}, {}};
  static PyGetSetDef attributes[] = {{"name", get_name}, {}};
  SpanType.tp_name = "tickline._recorder.Span";
  SpanType.tp_doc = "A context manager and decorator that times what it encloses.";
  SpanType.tp_basicsize = sizeof(Span);
  SpanType.tp_dealloc = free_span;
  SpanType.tp_call = call_span;
  SpanType.tp_repr = repr_span;
  SpanType.tp_methods = methods;
  SpanType.tp_getset = attributes;
  SpanType.tp_dict = PyDict_New();

  return SpanType.tp_dict && PyType_Ready(&EdgeType) == 0 &&
         PyType_Ready(&EdgeDescriptorType) == 0 &&
         add_descriptor("__enter__", enter, &Span::enter) &&
         add_descriptor("__exit__", exit, &Span::exit) && PyType_Ready(&SpanType) == 0;
}

}  // namespace tickline::bindings
