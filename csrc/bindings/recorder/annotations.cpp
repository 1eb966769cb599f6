// The functions that a program calls to annotate itself: span, record_function, instant and
// counter. They run once per event, so they use the C API instead of pybind11's slower dispatch.
#include <pybind11/pybind11.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <string>
#include <utility>

#include "bindings/recorder/arguments.h"
#include "bindings/recorder/python_thread.h"
#include "bindings/recorder/scope.h"
#include "bindings/recorder/span_cache.h"

namespace tickline::bindings {

void bind_scope(pybind11::module_& module);

namespace {

namespace py = pybind11;

PyObject* g_scope_keys;  // the tuple ("args",), which names record_function's one argument

PyObject* as_object(Span* span) { return reinterpret_cast<PyObject*>(span); }

// Returns false, with TypeError set, unless there are `wanted` arguments and the first is a str.
bool check_name_argument(const char* function, PyObject* const* arguments, Py_ssize_t count,
                         Py_ssize_t wanted) {
  if (count != wanted) {
    PyErr_Format(PyExc_TypeError, "%s() takes %s by position (%zd given)", function,
                 wanted == 1 ? "only a name" : "a name and a value", count);
  } else if (!PyUnicode_Check(arguments[0])) {
    PyErr_Format(PyExc_TypeError, "%s() needs a str for a name, not %s", function,
                 Py_TYPE(arguments[0])->tp_name);
  }
  return count == wanted && PyUnicode_Check(arguments[0]);
}

// Makes a span that can carry arguments. It copies the cached name id and the __exit__ object from
// the cached span of the same name, so that it need not look up or allocate either.
Span* new_span_from_cached(Kind kind, PyObject* name, Py_ssize_t room_for_values) {
  Span* plain = cached_span(kind, name);
  if (!plain) return nullptr;
  Span* span = new_span(kind, plain->name, room_for_values);
  if (span) {
    span->is_plain = false;
    span->site = __atomic_load_n(&plain->site, __ATOMIC_ACQUIRE);
    span->exit = Py_XNewRef(plain->exit);
    span->cache = plain->cache;
  }
  Py_DECREF(plain);
  return span;
}

// Immutable scalars are kept, and encoded only if the span is recorded. Any other value is encoded
// now, so that the span does not keep the program's objects alive.
PyObject* span_with_arguments(Kind kind, PyObject* name, PyObject* keys, PyObject* const* values) {
  Py_ssize_t count = PyTuple_GET_SIZE(keys);
  Span* span = new_span_from_cached(kind, name, count);
  if (!span) return nullptr;
  if (std::all_of(values, values + count, is_immutable_scalar)) {
    span->keys = Py_NewRef(keys);
    for (Py_ssize_t at = 0; at < count; ++at) span->values()[at] = Py_NewRef(values[at]);
  } else if (std::string json; encode_arguments(keys, values, json)) {
    span->json = PyBytes_FromStringAndSize(json.data(), static_cast<Py_ssize_t>(json.size()));
  }
  if (span->keys || span->json) return as_object(span);
  Py_DECREF(span);
  return nullptr;
}

[[gnu::noinline]] PyObject* span_slow(PyObject* const* arguments, Py_ssize_t count,
                                      PyObject* keys) {
  if (count == 1 && !keys && !PyUnicode_Check(arguments[0])) return decorate(Py_None, arguments[0]);
  if (!check_name_argument("span", arguments, count, 1)) return nullptr;
  return span_with_arguments(Kind::kSpan, arguments[0], keys, arguments + 1);
}

PyObject* span(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keys) {
  if (count == 1 && !keys && PyUnicode_Check(arguments[0])) [[likely]] {
    return as_object(cached_span(Kind::kSpan, arguments[0]));
  }
  if (count == 1 && keys && PyTuple_GET_SIZE(keys) == 1 && PyUnicode_Check(arguments[0])) {
    Span* plain = cached_span(Kind::kSpan, arguments[0]);
    if (!plain) return nullptr;
    Span* spare = lend_spare(plain, keys, arguments[1]);
    Py_DECREF(plain);
    if (spare) return as_object(spare);
  }
  return span_slow(arguments, count, keys);
}

// Matches positional and keyword arguments to two parameters, of which the second is optional.
// Returns false with TypeError set if they do not match.
bool bind_parameters(const char* function, PyObject* const* arguments, Py_ssize_t count,
                     PyObject* keys, const char* const (&names)[2], PyObject* (&bound)[2]) {
  bool is_valid = count <= 2;
  if (is_valid) std::copy_n(arguments, count, bound);
  for (Py_ssize_t at = 0; is_valid && keys && at < PyTuple_GET_SIZE(keys); ++at) {
    auto* match = std::ranges::find_if(names, [&](const char* name) {
      return PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keys, at), name) == 0;
    });
    is_valid = match != std::end(names) && !bound[match - names];
    if (is_valid) bound[match - names] = arguments[count + at];
  }
  if (is_valid && bound[0]) return check_name_argument(function, bound, 1, 1);
  PyErr_Format(PyExc_TypeError, "%s() takes `%s` and `%s`", function, names[0], names[1]);
  return false;
}

[[gnu::noinline]] PyObject* record_function_slow(PyObject* const* arguments, Py_ssize_t count,
                                                 PyObject* keys) {
  PyObject* bound[2] = {};
  if (!bind_parameters("record_function", arguments, count, keys, {"name", "args"}, bound)) {
    return nullptr;
  }
  if (!bound[1] || bound[1] == Py_None) return as_object(cached_span(Kind::kScope, bound[0]));
  return span_with_arguments(Kind::kScope, bound[0], g_scope_keys, &bound[1]);
}

// Calling the class runs this in place of __new__ and __init__. Subclasses do not inherit it.
PyObject* record_function(PyObject*, PyObject* const* arguments, size_t flags, PyObject* keys) {
  Py_ssize_t count = PyVectorcall_NARGS(flags);
  if (count == 1 && !keys && PyUnicode_Check(arguments[0])) [[likely]] {
    return as_object(cached_span(Kind::kScope, arguments[0]));
  }
  return record_function_slow(arguments, count, keys);
}

PyObject* instant(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keys) {
  if (!check_name_argument("instant", arguments, count, 1)) return nullptr;
  if (!recorder::thread_log()) Py_RETURN_NONE;
  std::string json;
  if (keys && !encode_arguments(keys, arguments + 1, json)) return nullptr;
  Utf8 text(arguments[0]);
  if (ThreadLog* log = python_log()) {
    NameId name = log->name(Kind::kInstant, text);
    if (json.empty()) {
      log->put(Tag::kMark, name);
    } else {
      log->put(Op::kMark, name, {}, json);
    }
  }
  Py_RETURN_NONE;
}

PyObject* counter(PyObject*, PyObject* const* arguments, Py_ssize_t count, PyObject* keys) {
  PyObject* bound[2] = {};
  if (!bind_parameters("counter", arguments, count, keys, {"name", "value"}, bound)) return nullptr;
  // The type is checked even when nothing is being recorded, so that turning profiling on cannot
  // make a working program fail.
  PyNumberMethods* number = bound[1] ? Py_TYPE(bound[1])->tp_as_number : nullptr;
  if (!number || !(number->nb_float || number->nb_index)) {
    return PyErr_Format(PyExc_TypeError, "counter() needs a number for a value, not %s",
                        Py_TYPE(bound[1] ? bound[1] : Py_None)->tp_name);
  }
  if (!recorder::thread_log()) Py_RETURN_NONE;
  double value = PyFloat_AsDouble(bound[1]);
  if (value == -1 && PyErr_Occurred()) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return nullptr;
    PyErr_Clear();
    value = std::numeric_limits<double>::quiet_NaN();
  }
  Utf8 text(bound[0]);
  if (ThreadLog* log = python_log()) {
    log->put(Op::kCounter, log->name(Kind::kCounter, text), {std::bit_cast<int64_t>(value)});
  }
  Py_RETURN_NONE;
}

template <auto function>
PyMethodDef fast_function(const char* name, const char* doc) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

py::object make_span(int kind, py::str name, int64_t number, py::str queue, py::bytes json,
                     bool is_resumed) {
  Span* span = new_span(static_cast<Kind>(kind), name.ptr());
  if (!span) throw py::error_already_set();
  span->is_plain = false;
  span->is_resumed = is_resumed;
  span->number = number;
  span->queue = queue.release().ptr();
  span->json = json.release().ptr();
  return py::reinterpret_steal<py::object>(as_object(span));
}

py::object resumption_of(py::object span) {
  // A subclass of record_function is no Span. A task or a copy has a begin record of its own kind.
  if (!is_span(span.ptr()) || as_span(span.ptr())->kind > Kind::kScope) return span;
  auto recipe = py::reinterpret_steal<py::tuple>(reduce_span(span.ptr()));
  if (!recipe) throw py::error_already_set();
  py::object copy = recipe[0](*recipe[1]);
  as_span(copy.ptr())->is_resumed = true;
  return copy;
}

}  // namespace

void bind_annotations(py::module_& module) {
  static PyMethodDef functions[] = {
      fast_function<span>("span",
                          "span(name, /, **arguments)\n--\n\n"
                          "Time a `with` block or, as a decorator, each call of a function.\n\n"
                          "A bare `@span` takes the function's qualified name."),
      fast_function<instant>("instant", "instant(name, /, **arguments)\n--\n\nMark this moment."),
      fast_function<counter>("counter",
                             "counter(name, value)\n--\n\nPlot a number over the timeline."),
      {}};
  g_scope_keys = py::make_tuple("args").release().ptr();
  describe_scope_type(record_function);
  if (!ready_span_types() || PyModule_AddFunctions(module.ptr(), functions) != 0) {
    throw py::error_already_set();
  }
  module.attr("Span") = py::handle(reinterpret_cast<PyObject*>(&SpanType));
  bind_scope(module);
  module.def("make_span", make_span, py::arg(), py::arg(), py::arg(), py::arg(), py::arg(),
             py::arg() = false);
  module.def("resumption_of", resumption_of);

  module.def("mark_enqueue", [](py::str queue, int64_t ticket) {
    Utf8 text(queue.ptr());
    if (ThreadLog* log = python_log()) {
      log->put(Op::kEnqueue, log->name(Kind::kEnqueue, text), {ticket});
    }
  });
  module.def("mark_wait", [](std::string_view role, int64_t key, double value) {
    ThreadLog* log = python_log();
    if (!log) return;
    NameId name = log->name(Kind::kWait, role);
    if (value != 0) {
      log->put(Op::kEnqueue, name, {key, std::bit_cast<int64_t>(value)});
    } else if (key != 0) {
      log->put(Op::kEnqueue, name, {key});
    } else {
      log->put(Tag::kMark, name);
    }
  });
  module.def("mark_step", [](std::string_view name) {
    if (ThreadLog* log = python_log()) log->put(Tag::kMark, log->name(Kind::kStep, name));
  });
}

}  // namespace tickline::bindings
