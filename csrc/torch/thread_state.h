// The bridge's per-thread state, which lets it record an operator without allocating or locking.
#pragma once

#include <ATen/record_function.h>
#include <c10/util/SmallVector.h>

#include <pthread.h>

#include <memory>
#include <string>
#include <vector>

#include "inline_writer.h"
#include "operator_names.h"
#include "signature.h"
#include "thread_ids.h"

namespace tickline::bridge {

class alignas(64) ThreadState {
 public:
  // Returns null while the thread is exiting.
  static ThreadState* get() { return t_state ? t_state : create_slow(); }

  OperatorNames& names() { return names_; }

  [[gnu::always_inline]] void begin(const at::RecordFunction& function, tickline_cached_text& name,
                                    tickline_cached_text* args = nullptr,
                                    bool is_repeated = false) {
    // Add the entry first, so that the span's duration does not include that work.
    open_.push_back({&function, 0});
    Open& open = open_.back();
    open.span = writer_.begin(name, function.seqNr(), args, is_repeated);
  }

  [[gnu::always_inline]] void end(const at::RecordFunction& function) {
    if (open_.empty() || open_.back().function != &function) [[unlikely]] {
      return end_slow(function);
    }
    tickline_span span = open_.back().span;
    open_.pop_back();
    writer_.end(span);
    if (++uncounted_ >= kOperatorsPerCount && open_.empty()) [[unlikely]] {
      g_api->count_operators(take_uncounted());
    }
  }

  // The operators that have ended, and that the overhead budget has not been told of.
  uint64_t take_uncounted() { return std::exchange(uncounted_, 0); }

  tickline_cached_text* known_arguments(const Signature& signature) {
    Arguments* known = arguments_[signature.hash() % kSlots].get();
    return known && signature.matches(known->signature) ? &known->cached : nullptr;
  }

  tickline_cached_text* remember_arguments(const Signature& signature, std::string text) {
    auto& slot = arguments_[signature.hash() % kSlots] =
        std::make_unique<Arguments>(std::move(text));
    slot->signature.assign(signature.words().begin(), signature.words().end());
    return &slot->cached;
  }

 private:
  // A transformer's training step has some hundreds of distinct sets of inputs.
  static constexpr size_t kSlots = 4096;
  // Counting takes a lock and reads a clock, which this makes negligible.
  static constexpr uint64_t kOperatorsPerCount = 256;

  struct Arguments : CachedText {
    using CachedText::CachedText;
    std::vector<uint64_t> signature;
  };

  struct Open {
    const at::RecordFunction* function;
    tickline_span span;
  };

  // Does nothing for an operator that began on another thread.
  [[gnu::noinline]] void end_slow(const at::RecordFunction& function) {
    for (size_t at = open_.size(); at-- > 0;) {
      if (open_[at].function != &function) continue;
      writer_.end(open_[at].span);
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
    for (auto& cached : t_state->arguments_) cached.reset();
  }

  static inline const int fork_handler_ = pthread_atfork(nullptr, nullptr, after_fork);

  // These have trivial types, so that using them needs no check for initialisation.
  static inline constinit thread_local ThreadState* t_state = nullptr;
  static inline constinit thread_local bool t_exiting = false;

  InlineWriter writer_;
  uint64_t uncounted_ = 0;
  c10::SmallVector<Open, 8> open_;
  OperatorNames names_;
  std::unique_ptr<Arguments> arguments_[kSlots];
};

}  // namespace tickline::bridge
