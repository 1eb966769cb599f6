// The object that tickline puts in the thread-local slot where torch keeps its profiler's state.
// torch reports allocations to whatever is in that slot, and makes some annotations only while it
// is occupied.
#pragma once

#include <torch/csrc/profiler/orchestration/observer.h>

#include <atomic>

#include "json_buffer.h"

namespace tickline::bridge {

// This must derive from ProfilerStateBase, because torch casts the slot's contents to that type.
class ProfilerSlot : public torch::profiler::impl::ProfilerStateBase {
  using State = torch::profiler::impl::ProfilerState;

 public:
  ProfilerSlot() : ProfilerStateBase(torch::profiler::impl::ProfilerConfig(State::Disabled)) {}

  // The single instance is never destroyed. A thread can empty only its own slot, so when a profile
  // is stopped from another thread, the instance stays in the slot, disabled.
  static const std::shared_ptr<ProfilerSlot>& instance() {
    static auto* slot = new std::shared_ptr(std::make_shared<ProfilerSlot>());
    return *slot;
  }

  // torch reads the config on other threads at the same time, so each store must be atomic.
  // Compiled kernels and _RecordFunctionFast pass their inputs only if the config asks for shapes.
  void set(bool enabled, bool shapes, bool memory) {
    std::atomic_ref(config_.state).store(enabled ? State::CPU : State::Disabled);
    std::atomic_ref(config_.report_input_shapes).store(enabled && shapes);
    reports_memory_ = enabled && memory;
  }

  static void occupy_if_vacant() {
    if (!c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PROFILER_STATE)) {
      c10::ThreadLocalDebugInfo::_push(c10::DebugInfoKind::PROFILER_STATE, instance());
    }
  }

  static void vacate() try {
    if (c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PROFILER_STATE) == instance().get()) {
      c10::ThreadLocalDebugInfo::_pop(c10::DebugInfoKind::PROFILER_STATE);
    }
  } catch (const c10::Error&) {
    // Other debug info has been pushed on top of ours, so ours cannot be popped.
  }

  torch::profiler::impl::ActiveProfilerType profilerType() override {
    return torch::profiler::impl::ActiveProfilerType::NONE;
  }

  bool memoryProfilingEnabled() const override {
    return reports_memory_.load(std::memory_order_relaxed);
  }

  void reportMemoryUsage(void* address, int64_t bytes, size_t allocated, size_t reserved,
                         c10::Device device) override {
    static tickline_name name = TICKLINE_NAME("[memory]");
    report(name, address, bytes, allocated, reserved, device);
  }

  void reportOutOfMemory(int64_t bytes, size_t allocated, size_t reserved,
                         c10::Device device) override {
    static tickline_name name = TICKLINE_NAME("[OutOfMemory]");
    report(name, nullptr, bytes, allocated, reserved, device);
  }

 private:
  void report(tickline_name& name, void* address, int64_t bytes, size_t allocated, size_t reserved,
              c10::Device device) const {
    if (!memoryProfilingEnabled()) return;
    tickline_allocation allocation{bytes,
                                   reinterpret_cast<intptr_t>(address),
                                   static_cast<int64_t>(allocated),
                                   static_cast<int64_t>(reserved),
                                   static_cast<uint8_t>(device.type()),
                                   device.index()};
    g_api->allocation(&name, &allocation);
  }

  std::atomic<bool> reports_memory_{false};
};

}  // namespace tickline::bridge
