// Finds an operator's cached name from the address of its text, usually without reading that.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <atomic>
#include <memory>
#include <string>

#include "json_buffer.h"

namespace tickline::bridge {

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
    Entry* entry = slot_for(name).get();
    bool is_known = entry && entry->in_schema == name &&
                    entry->generation == generation_.load(std::memory_order_relaxed);
    return is_known ? &entry->cached : nullptr;
  }

  tickline_cached_text* of(const at::RecordFunction& function) {
    const char* name = function.name();
    if (tickline_cached_text* known = of_schema(name)) return known;
    std::unique_ptr<Entry>& slot = slot_for(name);
    if (!slot || slot->in_schema || slot->text != name) remember_slow(slot, function);
    return &slot->cached;
  }

 private:
  // A transformer's training step has some hundreds of distinct names.
  static constexpr int kSlotBits = 12;

  struct Entry {
    const char* in_schema;
    uint64_t generation;
    tickline_cached_text cached;
    std::string text;
  };

  std::unique_ptr<Entry>& slot_for(const char* name) {
    return slots_[reinterpret_cast<uintptr_t>(name) * 0x9E3779B97F4A7C15 >> (64 - kSlotBits)];
  }

  [[gnu::noinline]] static void remember_slow(std::unique_ptr<Entry>& slot,
                                              const at::RecordFunction& function) {
    const char* name = function.name();
    slot.reset(new Entry{function.operator_name() ? name : nullptr, generation_, {}, name});
    slot->cached.text = text_of(slot->text);
  }

  static inline std::atomic<uint64_t> generation_{0};  // counts the operators that were removed

  std::unique_ptr<Entry> slots_[1 << kSlotBits];
};

}  // namespace tickline::bridge
