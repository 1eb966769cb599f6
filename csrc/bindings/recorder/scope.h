// What makes `record_function` a class, as torch's is.
//
// Its own instances are cached spans, which all their users share. An instance of a subclass
// belongs to the program, so it keeps `name` and `args` in its __dict__, and enters the span that
// they describe.
#pragma once

#include <atomic>
#include <string_view>

#include "bindings/recorder/span.h"

namespace tickline::bindings {

// While shapes are recorded, torch describes a scope's `args` as one input that is not a tensor.
inline constinit std::atomic<bool> g_scope_args_are_inputs{false};
inline constexpr std::string_view kScopeInput =
    R"(,"Input Dims":[[]],"Input Strides":[[]],"Input type":[""],"Concrete Inputs":[""])";

inline bool scope_args_are_inputs() {
  return g_scope_args_are_inputs.load(std::memory_order_relaxed);
}

// A borrowed reference. It is None if the scope has no `args`, or has kept them only as JSON.
inline PyObject* scope_args(Span* scope) { return scope->keys ? scope->values()[0] : Py_None; }

// Fills in the slots in which ScopeType differs from SpanType. `make` is what calling it runs.
void describe_scope_type(vectorcallfunc make);

// __enter__ and __exit__ for an instance of a subclass.
PyObject* enter_derived_scope(PyObject* self);
PyObject* exit_derived_scope(PyObject* self);

}  // namespace tickline::bindings
