// Caches spans without arguments by name, so that `with span("a")` allocates nothing.
#pragma once

#include "bindings/recorder/span.h"

namespace tickline::bindings {

// The cache has a fixed size, because programs build names in loops. It is four-way set
// associative, which keeps a few hundred names from evicting each other.
class SpanCache {
 public:
  [[gnu::always_inline]] Span* get(Kind kind, PyObject* name) {
    // A str caches its hash, and every constant in the source has already been hashed.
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

// cached_span() returns a new reference to a span without arguments, usually from the cache, or
// null with the error set. may_use_cached_methods() says whether this thread may read a span's
// `enter` and `exit`, which the thread that owns the cache can clear at any time.
#ifdef Py_GIL_DISABLED

// Each thread has its own cache, so that threads need no lock and do not contend for a span's
// reference count.
inline constinit thread_local SpanCache* t_span_cache = nullptr;

[[gnu::noinline]] Span* first_span_slow(Kind kind, PyObject* name);

inline Span* cached_span(Kind kind, PyObject* name) {
  return t_span_cache ? t_span_cache->get(kind, name) : first_span_slow(kind, name);
}

inline bool may_use_cached_methods(const Span& span) { return span.cache == t_span_cache; }

#else

inline constinit SpanCache g_span_cache;

inline Span* cached_span(Kind kind, PyObject* name) { return g_span_cache.get(kind, name); }
inline bool may_use_cached_methods(const Span&) { return true; }

#endif

}  // namespace tickline::bindings
