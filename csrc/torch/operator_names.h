// Finds an operator's cached name from the address of its text, usually without reading that.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "json_buffer.h"

namespace tickline::bridge {

struct CachedText {
  explicit CachedText(std::string given) : text(std::move(given)), cached{text_of(text)} {}
  std::string text;
  tickline_cached_text cached;
};

// The name of an operator of the dispatcher lies in its schema, so no other text can have that
// address until the operator is deregistered. Any other name's address is reused all the time.
class OperatorNames {
 public:
  // Call this once, before any operator is recorded.
  static void watch_dispatcher() {
    struct Listener final : c10::OpRegistrationListener {
      void onOperatorRegistered(const c10::OperatorHandle&) override {}
      void onOperatorDeregistered(const c10::OperatorHandle&) override { ++generation_; }
    };
    // The handle is never destroyed, since the dispatcher may be gone by then.
    [[maybe_unused]] static auto* handle = new c10::RegistrationHandleRAII(
        c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<Listener>()));
  }

  // Returns null unless `name` is known to be that of an operator of the dispatcher.
  [[gnu::always_inline]] tickline_cached_text* of_schema(const char* name) {
    if (seen_generation_ != generation_.load(std::memory_order_relaxed)) return nullptr;
    tickline_cached_text& slot = slot_for(name);
    return slot.text.data ? &slot : nullptr;
  }

  // The result is valid until the next call.
  tickline_cached_text* of(const at::RecordFunction& function) {
    const char* name = function.name();
    if (tickline_cached_text* known = of_schema(name)) return known;
    std::string_view text = name;
    std::unique_ptr<CachedText>& other = others_[std::hash<std::string_view>{}(text) % kOthers];
    if (other && other->text == text) return &other->cached;
    if (function.operator_name()) return add_schema_slow(text);
    return &(other = std::make_unique<CachedText>(std::string(text)))->cached;
  }

 private:
  // A real model's operators evict the tables from the caches between two lookups. So the slots are
  // few, and hold the whole entry (benchmarks/host_bound.py).
  static constexpr size_t kFewestSlots = 256, kOthers = 1024;

  // Returns the name's slot, or the empty one where it belongs.
  [[gnu::always_inline]] tickline_cached_text& slot_for(const char* name) {
    size_t at = reinterpret_cast<uintptr_t>(name) * 0x9E3779B97F4A7C15 >> 40 & mask_;
    while (slots_[at].text.data != name && slots_[at].text.data) at = (at + 1) & mask_;
    return slots_[at];
  }

  [[gnu::noinline]] tickline_cached_text* add_schema_slow(std::string_view name) {
    // Starting afresh costs each name only one more lookup by its text.
    bool is_crowded = 2 * ++used_ > mask_;
    if (uint64_t generation = generation_; generation != seen_generation_ || is_crowded) {
      size_t count = (mask_ + 1) << is_crowded;
      slots_ = std::make_unique<tickline_cached_text[]>(count);
      mask_ = count - 1, used_ = 1, seen_generation_ = generation;
    }
    return &(slot_for(name.data()) = {text_of(name)});
  }

  static inline std::atomic<uint64_t> generation_{0};  // counts the operators that were removed

  uint64_t seen_generation_ = generation_;
  size_t mask_ = kFewestSlots - 1, used_ = 0;
  std::unique_ptr<tickline_cached_text[]> slots_{new tickline_cached_text[kFewestSlots]()};
  std::unique_ptr<CachedText> others_[kOthers];  // by their text
};

}  // namespace tickline::bridge
