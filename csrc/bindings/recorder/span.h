// The object that `with` enters. It and its entry points use the C API directly: pybind11's
// dispatch would cost several times what the recording does (benchmarks/overhead.py).
#pragma once

#include <Python.h>

#include "core/thread_log.h"

namespace tickline::bindings {

// Holds no state of any one use, so it can be cached, nested and shared by threads.
struct Span {
  PyObject ob_base;
  NameSite site;
  PyObject* name;
  Kind kind;
  bool is_plain;  // nothing but a name

  // Arguments: not yet encoded, as two tuples, or else as bytes.
  PyObject *keys, *values, *json;
  int64_t number;   // a copy's bytes, or a task's ticket
  PyObject* queue;  // a task's

  // Ready-made __enter__ and __exit__. They own the span, so only the cache sets and clears them.
  PyObject *enter, *exit;
};

extern PyTypeObject SpanType;

bool ready_span_types();

// `name` must be a str. Null, with the error set, on failure.
Span* new_span(Kind kind, PyObject* name);

// A new reference to a plain span, usually one made earlier.
PyObject* cached_span(Kind kind, PyObject* name);

// tickline._capture.decorating.decorate(span, function); None for a span means the function's name.
PyObject* decorate(PyObject* span, PyObject* function);

}  // namespace tickline::bindings
