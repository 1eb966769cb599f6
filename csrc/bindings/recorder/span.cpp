#include "bindings/recorder/span.h"

#include <cstddef>
#include <string>
#include <utility>

#include "bindings/recorder/arguments.h"
#include "bindings/recorder/python_thread.h"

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

Span* as_span(PyObject* object) { return reinterpret_cast<Span*>(object); }
Span* span_of(PyObject* edge) { return reinterpret_cast<Edge*>(edge)->span; }

// Plain values run no Python code as they are encoded.
std::string_view arguments_of(const Span* span, std::string& scratch) {
  if (span->json) return {PyBytes_AS_STRING(span->json), static_cast<size_t>(Py_SIZE(span->json))};
  if (span->keys) encode_arguments(span->keys, PySequence_Fast_ITEMS(span->values), scratch);
  return scratch;
}

[[gnu::noinline]] void begin_with_payload(Span* span) {
  std::string scratch;
  std::string_view arguments = arguments_of(span, scratch);
  ThreadLog* log = python_log();
  if (!log) return;
  NameId name = log->name(span->kind, Utf8(span->name));
  if (span->kind == Kind::kTask) {
    log->put(Op::kBeginTask, name, {span->number, log->name(Kind::kEnqueue, Utf8(span->queue))});
  } else if (span->kind == Kind::kHostCopy) {
    log->put(Op::kBeginCopy, name, {span->number});
  } else {
    log->put(Op::kBegin, name, {}, arguments);
  }
  __atomic_store_n(&span->site, uint64_t{log->recording_id()} << 32 | name, __ATOMIC_RELEASE);
}

PyObject* enter(PyObject* edge, PyObject* const*, size_t, PyObject*) {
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

PyObject* exit(PyObject* edge, PyObject* const*, size_t, PyObject*) {
  if (ThreadLog* log = python_log()) {
    Span* span = span_of(edge);
    log->put(Tag::kEnd, name_at(*log, span->site, span->kind, span->name));
  }
  Py_RETURN_NONE;
}

PyObject* new_edge(Span* span, vectorcallfunc call) {
  Edge* edge = PyObject_New(Edge, &EdgeType);
  if (!edge) return nullptr;
  edge->call = call;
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
  PyObject* ready = as_span(object)->*descriptor->ready_made;
  return ready ? Py_NewRef(ready) : new_edge(as_span(object), descriptor->edge_call);
}

// For `type(span).__enter__(span)`, as contextlib.ExitStack spells it.
PyObject* call_unbound(PyObject* self, PyObject* arguments, PyObject*) {
  PyObject* object = PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0) : Py_None;
  if (!Py_IS_TYPE(object, &SpanType)) return PyErr_Format(PyExc_TypeError, "expected a span");
  Edge edge{{}, nullptr, as_span(object)};
  return reinterpret_cast<EdgeDescriptor*>(self)->edge_call(&edge.ob_base, nullptr, 0, nullptr);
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
  for (PyObject* field : {span->name, span->keys, span->values, span->json, span->queue}) {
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

// Bounded, since programs build names in loops. Four ways keep a few hundred names from evicting
// each other.
class SpanCache {
 public:
  [[gnu::always_inline]] PyObject* get(Kind kind, PyObject* name) {
    // A str that has been hashed before, as every constant has, remembers its hash.
    Span** set = sets_[reinterpret_cast<PyASCIIObject*>(name)->hash % kSets];
    for (size_t way = 0; way < kWays && set[way]; ++way) {
      if (set[way]->name == name && set[way]->kind == kind) return Py_NewRef(set[way]);
    }
    return get_slow(kind, name);
  }

 private:
  static constexpr size_t kSets = 1024, kWays = 4;
  static constexpr Py_ssize_t kLongestName = 1024;

  [[gnu::noinline]] PyObject* get_slow(Kind kind, PyObject* name) {
    if (PyUnicode_GET_LENGTH(name) > kLongestName) {
      return reinterpret_cast<PyObject*>(new_span(kind, name));
    }
    Span** set = sets_[PyUnicode_Type.tp_hash(name) % kSets];
    for (size_t way = 0; way < kWays && set[way]; ++way) {
      if (set[way]->kind == kind && PyUnicode_Compare(set[way]->name, name) == 0) {
        return Py_NewRef(set[way]);
      }
    }
    Span* span = new_span(kind, name);
    if (!span) return nullptr;
    span->enter = new_edge(span, enter);
    span->exit = new_edge(span, exit);
    PyErr_Clear();  // without ready-made edges it is only slower

    Span* evicted = span;
    for (size_t way = 0; way < kWays; ++way) std::swap(evicted, set[way]);
    if (evicted) {
      Py_CLEAR(evicted->enter);
      Py_CLEAR(evicted->exit);
      Py_DECREF(evicted);
    }
    return Py_NewRef(span);
  }

  Span* sets_[kSets][kWays] = {};
};

SpanCache g_cache;

}  // namespace

Span* new_span(Kind kind, PyObject* name) {
  PyObject* exact_name = PyUnicode_FromObject(name);
  Span* span = exact_name ? PyObject_New(Span, &SpanType) : nullptr;
  if (span) {
    *span = {.ob_base = span->ob_base, .name = exact_name, .kind = kind, .is_plain = true};
  } else {
    Py_XDECREF(exact_name);
  }
  return span;
}

PyObject* cached_span(Kind kind, PyObject* name) { return g_cache.get(kind, name); }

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
