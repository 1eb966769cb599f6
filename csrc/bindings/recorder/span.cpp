#include "bindings/recorder/span.h"

#include <charconv>
#include <cstddef>
#include <cstring>
#include <new>
#include <string>

#include "bindings/recorder/arguments.h"
#include "bindings/recorder/compat.h"
#include "bindings/recorder/python_imports.h"
#include "bindings/recorder/python_thread.h"
#include "bindings/recorder/scope.h"
#include "bindings/recorder/scope_relay.h"
#include "bindings/recorder/span_cache.h"
#include "core/json_text.h"

namespace tickline::bindings {

PyTypeObject SpanType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject ScopeType = {PyVarObject_HEAD_INIT(nullptr, 0)};

namespace {

constexpr Py_ssize_t kLongestKeptText = 256;

// A span's __enter__ or __exit__, bound to that span.
struct SpanMethod {
  PyObject ob_base;
  vectorcallfunc call;
  Span* span;
};

// The descriptor for __enter__ or __exit__ in the span type. It returns the span's cached
// SpanMethod, so that `with` need not allocate two bound methods each time.
struct MethodDescriptor {
  PyObject ob_base;
  vectorcallfunc method_call;
  PyObject* Span::* cached_method;
};

PyTypeObject SpanMethodType = {PyVarObject_HEAD_INIT(nullptr, 0)};
PyTypeObject MethodDescriptorType = {PyVarObject_HEAD_INIT(nullptr, 0)};

Span* span_of(PyObject* method) { return reinterpret_cast<SpanMethod*>(method)->span; }

// Returns the span's arguments as JSON. Only immutable scalars are encoded here, so this runs no
// Python code.
std::string_view arguments_of(Span* span, std::string& scratch) {
  if (span->json) return {PyBytes_AS_STRING(span->json), static_cast<size_t>(Py_SIZE(span->json))};
  if (span->keys) encode_arguments(span->keys, span->values(), scratch);
  return scratch;
}

[[gnu::noinline]] void begin_with_payload(Span* span) {
  std::string scratch;
  std::string_view arguments = arguments_of(span, scratch);
  if (span->kind == Kind::kScope && scope_args_are_inputs() && !arguments.empty()) {
    arguments = scratch = std::string(arguments).append(kScopeInput);
  }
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
    log->put(span->is_resumed ? Op::kResume : Op::kBegin, name, {}, arguments);
  }
}

// A small integer is by far the most common argument, so it is encoded in place.
PyObject* enter_spare(PyObject* method, PyObject* const*, size_t, PyObject*) {
  Span* span = span_of(method);
  if (ThreadLog* log = python_log()) {
    PyObject* value = span->values()[0];
    NameId name = log->cached_name(span->site);
    if (span->prefix_size && name != kNoName && compat::is_small_integer(value)) [[likely]] {
      char text[sizeof span->prefix + json::kMaxNumberBytes];
      std::memcpy(text, span->prefix, sizeof span->prefix);
      char* end =
          std::to_chars(text + span->prefix_size, std::end(text), compat::small_integer(value)).ptr;
      log->put(Op::kBegin, name, {}, {text, end});
    } else {
      begin_with_payload(span);
    }
  }
  return Py_NewRef(span);
}

[[gnu::always_inline]] inline PyObject* enter(PyObject* method, PyObject* const*, size_t,
                                              PyObject*) {
  Span* span = span_of(method);
  if (ThreadLog* log = python_log()) {
    if (span->is_plain) [[likely]] {
      log->put(Tag::kBegin, name_at(*log, span->site, span->kind, span->name));
    } else {
      begin_with_payload(span);
    }
  }
  return Py_NewRef(span);
}

[[gnu::always_inline]] inline PyObject* exit(PyObject* method, PyObject* const*, size_t,
                                             PyObject*) {
  if (ThreadLog* log = python_log()) {
    Span* span = span_of(method);
    log->put(Tag::kEnd, name_at(*log, span->site, span->kind, span->name));
  }
  Py_RETURN_NONE;
}

// `record_function` scopes have their own entry points, so that other spans do not pay for checking
// whether to forward to torch.profiler.
PyObject* enter_scope(PyObject* method, PyObject* const*, size_t, PyObject*) {
  if (relays_scopes() && !relay_scope_slow(Tag::kBegin, span_of(method))) return nullptr;
  return enter(method, nullptr, 0, nullptr);
}

PyObject* exit_scope(PyObject* method, PyObject* const*, size_t, PyObject*) {
  PyObject* none = exit(method, nullptr, 0, nullptr);
  if (relays_scopes() && !relay_scope_slow(Tag::kEnd, span_of(method))) Py_CLEAR(none);
  return none;
}

vectorcallfunc for_kind(const Span* span, vectorcallfunc call) {
  if (span->kind != Kind::kScope) return call;
  return call == enter ? enter_scope : exit_scope;
}

PyObject* new_method(Span* span, vectorcallfunc call) {
  SpanMethod* method = PyObject_New(SpanMethod, &SpanMethodType);
  if (!method) return nullptr;
  method->call = for_kind(span, call);
  method->span = as_span(Py_NewRef(span));
  return &method->ob_base;
}

void free_method(PyObject* method) {
  Py_DECREF(span_of(method));
  PyObject_Free(method);
}

PyObject* get_method(PyObject* self, PyObject* object, PyObject*) {
  if (!object) return Py_NewRef(self);
  if (!is_span(object)) [[unlikely]] {
    return PyMethod_New(self, object);
  }
  auto* descriptor = reinterpret_cast<MethodDescriptor*>(self);
  Span* span = as_span(object);
  PyObject* ready = may_use_cached_methods(*span) ? span->*descriptor->cached_method : nullptr;
  return ready ? Py_NewRef(ready) : new_method(span, descriptor->method_call);
}

// Handles `type(span).__enter__(span)`, which is how contextlib.ExitStack calls it, and every use
// of a subclass of `record_function`.
PyObject* call_unbound(PyObject* self, PyObject* arguments, PyObject*) {
  PyObject* object = PyTuple_GET_SIZE(arguments) ? PyTuple_GET_ITEM(arguments, 0) : Py_None;
  vectorcallfunc call = reinterpret_cast<MethodDescriptor*>(self)->method_call;
  if (is_span(object)) {
    SpanMethod method{{}, nullptr, as_span(object)};
    return for_kind(method.span, call)(&method.ob_base, nullptr, 0, nullptr);
  }
  if (!PyObject_TypeCheck(object, &ScopeType)) {
    return PyErr_Format(PyExc_TypeError, "expected a span");
  }
  return call == enter ? enter_derived_scope(object) : exit_derived_scope(object);
}

bool add_descriptor(const char* name, vectorcallfunc call, PyObject* Span::* cached_method) {
  auto* descriptor = PyObject_New(MethodDescriptor, &MethodDescriptorType);
  if (!descriptor) return false;
  descriptor->method_call = call;
  descriptor->cached_method = cached_method;
  return PyDict_SetItemString(SpanType.tp_dict, name, &descriptor->ob_base) == 0 &&
         PyDict_SetItemString(ScopeType.tp_dict, name, &descriptor->ob_base) == 0;
}

void free_span(PyObject* object) {
  if (!is_span(object)) return Py_TYPE(object)->tp_free(object);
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
  if (!is_span(span)) return PyBaseObject_Type.tp_repr(span);
  return PyUnicode_FromFormat("<tickline span %R>", as_span(span)->name);
}

[[gnu::noinline]] Span* make_spare_slow(Span* plain, PyObject* keys) {
  Span* spare = new_span(plain->kind, plain->name, 1);
  if (spare) {
    spare->is_plain = false;
    spare->cache = plain->cache;
    spare->keys = Py_NewRef(keys);
    spare->values()[0] = Py_NewRef(Py_None);
    spare->enter = new_method(spare, enter_spare);
    spare->exit = Py_XNewRef(plain->exit);
    if (!spare->enter) Py_CLEAR(spare);
  }
  PyErr_Clear();
  return plain->spare = spare;
}

[[gnu::noinline]] void set_key_slow(Span* spare, PyObject* keys) {
  Py_SETREF(spare->keys, Py_NewRef(keys));
  std::string json;
  PyObject* none = Py_None;
  encode_arguments(keys, &none, json);
  size_t size = json.size() - std::min(json.size(), std::strlen("null"));
  spare->prefix_size = size <= sizeof spare->prefix ? json.copy(spare->prefix, size) : 0;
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
  return as_span(PyObject_Init(&span->ob_base, kind == Kind::kScope ? &ScopeType : &SpanType));
}

// Spans must be picklable: a decorated function's closure holds its span, and cloudpickle sends
// closures to workers.
PyObject* reduce_span(PyObject* object, PyObject*) {
  Span* span = as_span(object);
  std::string scratch;
  std::string_view json = arguments_of(span, scratch);
  PyObject* make = import_object<Import::kMakeSpan>();
  return Py_BuildValue("N(iOLONO)", make, static_cast<int>(span->kind), span->name,
                       static_cast<long long>(span->number), span->queue ? span->queue : span->name,
                       PyBytes_FromStringAndSize(json.data(), static_cast<Py_ssize_t>(json.size())),
                       span->is_resumed ? Py_True : Py_False);
}

void make_methods(Span* span) {
  span->enter = new_method(span, enter);
  span->exit = new_method(span, exit);
  // On failure the span still works, and allocates its methods at each use.
  PyErr_Clear();
}

Span* lend_spare(Span* plain, PyObject* keys, PyObject* value) {
  // The spare keeps its value alive until its next use, so that must be small.
  bool is_small = compat::is_small_integer(value) || PyFloat_CheckExact(value) ||
                  (PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) <= kLongestKeptText);
  if (!is_small || !plain->enter) return nullptr;
  bool is_new = !plain->spare;
  Span* spare = is_new ? make_spare_slow(plain, keys) : plain->spare;
  // While it is unused, only `plain` and its own __enter__ refer to it.
  if (!spare || Py_REFCNT(spare) != 2 || Py_REFCNT(spare->enter) != 1) return nullptr;
  if (is_new || spare->keys != keys) set_key_slow(spare, keys);
  Py_SETREF(spare->values()[0], Py_NewRef(value));
  return as_span(Py_NewRef(spare));
}

void clear_methods(Span* span) {
  Py_CLEAR(span->enter);
  Py_CLEAR(span->exit);
  if (span->spare) clear_methods(span->spare);
  Py_CLEAR(span->spare);
}

PyObject* decorate(PyObject* span, PyObject* function) {
  return call_imported<Import::kDecorate>(span, function);
}

bool ready_span_types() {
  SpanMethodType.tp_name = "tickline.span_method";
  SpanMethodType.tp_basicsize = sizeof(SpanMethod);
  SpanMethodType.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL;
  SpanMethodType.tp_vectorcall_offset = offsetof(SpanMethod, call);
  SpanMethodType.tp_call = PyVectorcall_Call;
  SpanMethodType.tp_dealloc = free_method;

  MethodDescriptorType.tp_name = "tickline.span_method_descriptor";
  MethodDescriptorType.tp_basicsize = sizeof(MethodDescriptor);
  MethodDescriptorType.tp_descr_get = get_method;
  MethodDescriptorType.tp_call = call_unbound;

  static PyMethodDef methods[] = {{"__reduce__", reduce_span, METH_NOARGS}, {}};
  static PyGetSetDef attributes[] = {{"name", get_name}, {}};
  SpanType.tp_name = "tickline._recorder.Span";
  SpanType.tp_doc = "A context manager and decorator that times what it encloses.";
  SpanType.tp_basicsize = sizeof(Span);
  SpanType.tp_methods = methods;
  SpanType.tp_getset = attributes;
  for (PyTypeObject* type : {&SpanType, &ScopeType}) {
    type->tp_dealloc = free_span;
    type->tp_call = call_span;
    type->tp_repr = repr_span;
    if (!(type->tp_dict = PyDict_New())) return false;
  }

  return PyType_Ready(&SpanMethodType) == 0 && PyType_Ready(&MethodDescriptorType) == 0 &&
         add_descriptor("__enter__", enter, &Span::enter) &&
         add_descriptor("__exit__", exit, &Span::exit) && PyType_Ready(&SpanType) == 0 &&
         PyType_Ready(&ScopeType) == 0;
}

}  // namespace tickline::bindings
