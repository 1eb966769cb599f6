// The span object, which `with` enters. It uses the C API directly, because pybind11's dispatch
// would cost several times as much as recording the event (benchmarks/overhead.py).
#pragma once

#include <Python.h>

#include "core/thread_log.h"

namespace tickline::bindings {

class SpanCache;

// A span holds no per-use state, so one object can be cached, nested and shared between threads.
struct Span {
  PyObject ob_base;
  NameSite site;
  PyObject* name;
  Kind kind;
  bool is_plain;    // true if the span has only a name, and no arguments
  bool is_resumed;  // true if it stands for a decorated generator's later runs

  // The arguments are stored in one of two ways. Either `keys` is a tuple of names, and the values
  // follow this struct in memory, or `json` is a bytes object that holds them already encoded.
  PyObject *keys, *json;
  int64_t number;   // the size of a copy in bytes, or the ticket of a task
  PyObject* queue;  // the name of a task's queue

  // The cached __enter__ and __exit__ objects. They refer to their span, which makes a cycle, so
  // only the cache sets them, and it breaks the cycle on eviction. A span with arguments shares
  // `exit` with the cached span of the same name.
  PyObject *enter, *exit;
  const SpanCache* cache;

  // A cached span lends this one out, for a single argument, whenever nobody else is using it.
  Span* spare;
  // The JSON up to the value of a span's only argument, if it is known and fits.
  char prefix[23];
  uint8_t prefix_size;

  PyObject** values() { return reinterpret_cast<PyObject**>(this + 1); }
};

inline Span* as_span(PyObject* object) { return reinterpret_cast<Span*>(object); }

// ScopeType is `record_function`. Its own instances are the spans of Kind::kScope. An instance of a
// subclass is an ordinary Python object and no Span; see scope.h.
extern PyTypeObject SpanType, ScopeType;

inline bool is_span(PyObject* object) {
  return Py_IS_TYPE(object, &SpanType) || Py_IS_TYPE(object, &ScopeType);
}

// Completes both types. ScopeType must already have the slots that scope.cpp gives it.
bool ready_span_types();

// The arguments of `make_span` that make this span again, as `__reduce__` returns them.
PyObject* reduce_span(PyObject* span, PyObject* = nullptr);

// `name` must be a str. On failure, returns null with the error set.
Span* new_span(Kind kind, PyObject* name, Py_ssize_t room_for_values = 0);

// Fills in `enter` and `exit`.
void make_methods(Span* span);

// Returns a span like `plain` with one argument, without allocating, or null if it cannot.
Span* lend_spare(Span* plain, PyObject* keys, PyObject* value);

// Breaks the cycles of a span that leaves the cache.
void clear_methods(Span* span);

// Wraps `function` so that each call is timed by `span`. If `span` is None, the function's own name
// is used.
PyObject* decorate(PyObject* span, PyObject* function);

}  // namespace tickline::bindings
