// Plain spans by name, so that `with span("a")` allocates nothing.
#pragma once

#include "bindings/recorder/span.h"

namespace tickline::bindings {

// Bounded, since programs build names in loops. Four ways keep a few hundred names from evicting
// each other.
class SpanCache {
 public:
  [[gnu::always_inline]] Span* get(Kind kind, PyObject* name) {
    // A str that has been hashed before, as every constant has, remembers its hash.
    auto* text = reinterpret_cast<PyASCIIObject*>(name);
    Span** set = sets_[__atomic_load_n(&text->hash, __ATOMIC_RELAXED) % kSets];
    for (size_t way = 0; way < kWays && set[way]; ++way) {
      if (set[way]->name == name && set[way]->kind == kind) return new_reference(set[way]);
    }
    return get_slow(kind, name);
  }

  void clear();

 private:
  static constexpr size_t kSets = 1024, kWays = 4;

  static Span* new_reference(Span* span) { return as_span(Py_NewRef(span)); }
  [[gnu::noinline]] Span* get_slow(Kind kind, PyObject* name);

  Span* sets_[kSets][kWays] = {};
};

// cached_span() gives a new reference to a plain span, usually one made earlier, or else null with
// the error set. may_use_edges() says whether this thread may read a span's ready-made edges.
#ifdef Py_GIL_DISABLED

// Each thread has its own, so that threads neither lock nor contend for a span's reference count.
inline constinit thread_local SpanCache* t_span_cache = nullptr;

[[gnu::noinline]] Span* first_span_slow(Kind kind, PyObject* name);

inline Span* cached_span(Kind kind, PyObject* name) {
  return t_span_cache ? t_span_cache->get(kind, name) : first_span_slow(kind, name);
}

inline bool may_use_edges(const Span& span) { return span.cache == t_span_cache; }

#else

inline constinit SpanCache g_span_cache;

inline Span* cached_span(Kind kind, PyObject* name) { return g_span_cache.get(kind, name); }
inline bool may_use_edges(const Span&) { return true; }

#endif

}  // namespace tickline::bindings
