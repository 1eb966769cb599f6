// The object that `with` enters. It and its entry points use the C API directly: pybind11's
// dispatch would cost several times what the recording does (benchmarks/overhead.py).
#pragma once

#include <Python.h>

#include "core/thread_log.h"

namespace tickline::bindings {

class SpanCache;

// Holds no state of any one use, so it can be cached, nested and shared by threads.
struct Span {
  PyObject ob_base;
  NameSite site;
  PyObject* name;
  Kind kind;
  bool is_plain;  // nothing but a name

  // Arguments: a tuple of keys, whose values follow the span in memory, or else bytes.
  PyObject *keys, *json;
  int64_t number;   // a copy's bytes, or a task's ticket
  PyObject* queue;  // a task's

  // Ready-made __enter__ and __exit__. A plain span's own it, so only its cache sets and clears
  // them. One with arguments has the plain span's exit.
  PyObject *enter, *exit;
  const SpanCache* cache;

  PyObject** values() { return reinterpret_cast<PyObject**>(this + 1); }
};

inline Span* as_span(PyObject* object) { return reinterpret_cast<Span*>(object); }

extern PyTypeObject SpanType;

bool ready_span_types();

// `name` must be a str. Null, with the error set, on failure.
Span* new_span(Kind kind, PyObject* name, Py_ssize_t room_for_values = 0);

void make_edges(Span* span);

// tickline._capture.decorating.decorate(span, function); None for a span means the function's name.
PyObject* decorate(PyObject* span, PyObject* function);

}  // namespace tickline::bindings
