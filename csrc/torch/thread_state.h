// What the bridge keeps for each thread, so that an operator needs no allocation and no lock.
#pragma once

#include <ATen/record_function.h>

#include <pthread.h>

#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "signature.h"
#include "thread_ids.h"

namespace tickline::bridge {

class ThreadState {
 public:
  // Null while the thread is exiting.
  static ThreadState* get() { return t_state ? t_state : create_slow(); }

  [[gnu::always_inline]] void begin(const at::RecordFunction& function) {
    tickline_kept* name = name_of(function);
    // Its place is made first, so that the span holds none of this.
    Open& open = open_.emplace_back(&function);
    open.span = g_api->begin_operator(thread_, name, function.seqNr());
  }

  void begin(const at::RecordFunction& function, tickline_kept* args, bool recur) {
    tickline_kept* name = name_of(function);
    Open& open = open_.emplace_back(&function);
    open.span = g_api->begin_operator_with(thread_, name, function.seqNr(), args, recur);
  }

  [[gnu::always_inline]] void end(const at::RecordFunction& function) {
    if (open_.empty() || open_.back().function != &function) [[unlikely]] {
      return end_slow(function);
    }
    tickline_span span = open_.back().span;
    open_.pop_back();
    g_api->end_operator(thread_, span);
  }

  tickline_kept* known_arguments(const Signature& signature) {
    Kept* known = arguments_[signature.hash() % kSlots].get();
    return known && signature.matches(known->signature) ? &known->kept : nullptr;
  }

  tickline_kept* remember_arguments(const Signature& signature, std::string text) {
    auto& slot = arguments_[signature.hash() % kSlots] = std::make_unique<Kept>(std::move(text));
    slot->signature.assign(signature.words().begin(), signature.words().end());
    return &slot->kept;
  }

 private:
  // A transformer's training step has some hundreds of distinct names, and of sets of inputs.
  static constexpr size_t kSlots = 4096;
  static constexpr uint64_t kScatter = 0x9E3779B97F4A7C15;

  struct Kept {
    explicit Kept(std::string given) : text(std::move(given)), kept{text_of(text)} {}
    std::string text;
    tickline_kept kept;
    std::vector<uint64_t> signature;
  };

  struct Open {
    explicit Open(const at::RecordFunction* given) : function(given) {}
    const at::RecordFunction* function;
    tickline_span span = 0;
  };

  // The address only picks the slot, since one address carries different names over time.
  [[gnu::always_inline]] tickline_kept* name_of(const at::RecordFunction& function) {
    const char* name = function.name();
    std::unique_ptr<Kept>& slot = names_[reinterpret_cast<uintptr_t>(name) * kScatter >> 52];
    if (!slot || std::strcmp(slot->text.c_str(), name) != 0) [[unlikely]] {
      keep_slow(slot, name);
    }
    return &slot->kept;
  }

  [[gnu::noinline]] static void keep_slow(std::unique_ptr<Kept>& slot, const char* name) {
    slot = std::make_unique<Kept>(name);
  }

  // Does nothing for an operator that began on another thread.
  [[gnu::noinline]] void end_slow(const at::RecordFunction& function) {
    for (size_t at = open_.size(); at-- > 0;) {
      if (open_[at].function != &function) continue;
      g_api->end_operator(thread_, open_[at].span);
      open_.erase(open_.begin() + at);
      return;
    }
  }

  [[gnu::noinline]] static ThreadState* create_slow() {
    struct Owner {
      ~Owner() {
        delete std::exchange(t_state, nullptr);
        t_exiting = true;
      }
    };
    if (t_exiting) return nullptr;
    thread_local Owner owner;
    ThreadIds::add_this_thread();
    return t_state = new ThreadState;
  }

  // The thread has a new id in a forked child, and remembered arguments may name the old one.
  static void after_fork() {
    if (!t_state) return;
    ThreadIds::add_this_thread();
    for (auto& kept : t_state->arguments_) kept.reset();
  }

  static inline const int fork_handler_ = pthread_atfork(nullptr, nullptr, after_fork);

  // Plain values, which need no guard on each use.
  static inline constinit thread_local ThreadState* t_state = nullptr;
  static inline constinit thread_local bool t_exiting = false;

  const tickline_thread thread_ = g_api->this_thread();
  std::vector<Open> open_;
  std::unique_ptr<Kept> names_[kSlots];
  std::unique_ptr<Kept> arguments_[kSlots];
};

}  // namespace tickline::bridge
