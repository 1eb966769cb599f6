#include "bindings/recorder/named_calls.h"

#include <fnmatch.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <new>
#include <utility>

#include "bindings/recorder/utf8.h"

namespace tickline::bindings::named_calls {
namespace {

struct Choice {
  std::mutex mutex;  // nothing calls Python under it, so no thread holds it during a fork
  std::vector<std::string> patterns;
  std::atomic<uint32_t> number{0};
};

Choice& g_choice = *new Choice;  // never destroyed, since threads outlive main()

bool fits_any_pattern(const std::string& name) {
  std::lock_guard lock(g_choice.mutex);
  return std::ranges::any_of(g_choice.patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace

void choose(std::vector<std::string> patterns) {
  std::lock_guard lock(g_choice.mutex);
  g_choice.patterns = std::move(patterns);
  ++g_choice.number;
}

bool is_chosen(PyCodeObject* code, CodeInfo& info) try {
  uint32_t number = g_choice.number.load(std::memory_order_relaxed) << 1;
  uint32_t cached = __atomic_load_n(&info.choice, __ATOMIC_RELAXED);
  if ((cached & ~1u) != number) {
    bool is_function = info.origin <= Origin::kLibrary;
    cached = number | (is_function && fits_any_pattern(std::string(Utf8(code->co_qualname))));
    __atomic_store_n(&info.choice, cached, __ATOMIC_RELAXED);
  }
  return cached & 1;
} catch (const std::bad_alloc&) {
  return false;  // out of memory, so this call is not recorded
}

}  // namespace tickline::bindings::named_calls
