#include "bindings/recorder/span_cache.h"

#include <new>
#include <utility>

namespace tickline::bindings {
namespace {

constexpr Py_ssize_t kLongestName = 1024;

void evict(Span* span) {
  if (!span) return;
  clear_methods(span);
  Py_DECREF(span);
}

}  // namespace

Span* SpanCache::get_slow(Kind kind, PyObject* name) {
  if (PyUnicode_GET_LENGTH(name) > kLongestName) return new_span(kind, name);
  Span** set = sets_[PyUnicode_Type.tp_hash(name) % kSets];
  for (size_t way = 0; way < kWays && set[way]; ++way) {
    if (set[way]->kind == kind && PyUnicode_Compare(set[way]->name, name) == 0) {
      return new_reference(set[way]);
    }
  }
  Span* span = new_span(kind, name);
  if (!span) return nullptr;
  span->cache = this;
  make_methods(span);

  Span* oldest = span;
  for (size_t way = 0; way < kWays; ++way) std::swap(oldest, set[way]);
  evict(oldest);
  return new_reference(span);
}

void SpanCache::clear() {
  for (auto& set : sets_) {
    for (Span*& span : set) evict(std::exchange(span, nullptr));
  }
}

#ifdef Py_GIL_DISABLED

Span* first_span_slow(Kind kind, PyObject* name) {
  // The cache is owned by the thread's Python state instead of a thread_local destructor, because
  // emptying it needs a thread that is still attached to the interpreter.
  auto destroy = [](PyObject* owner) {
    auto* cache = static_cast<SpanCache*>(PyCapsule_GetPointer(owner, nullptr));
    if (t_span_cache == cache) t_span_cache = nullptr;
    cache->clear();
    delete cache;
  };
  PyObject* state = PyThreadState_GetDict();
  auto* cache = state ? new (std::nothrow) SpanCache : nullptr;
  PyObject* owner = cache ? PyCapsule_New(cache, nullptr, destroy) : nullptr;
  if (!owner) delete cache;
  if (owner && PyDict_SetItemString(state, "tickline spans", owner) == 0) t_span_cache = cache;
  Py_XDECREF(owner);
  // On failure spans still work, and are allocated at each use.
  PyErr_Clear();
  return t_span_cache ? t_span_cache->get(kind, name) : new_span(kind, name);
}

#endif

}  // namespace tickline::bindings
