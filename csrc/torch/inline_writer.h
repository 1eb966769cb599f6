// Writes an operator's records straight into the thread's queue. This is the fast path of
// csrc/core/thread_log.h. Whenever it does not apply, the function table does the work instead.
#pragma once

#include <cstdint>

#include "json_buffer.h"

namespace tickline::bridge {

class InlineWriter {
 public:
  // `args` may be null. Unless `is_repeated`, it is stored with this record alone.
  [[gnu::always_inline]] tickline_span begin(tickline_cached_text& name, int64_t sequence,
                                             tickline_cached_text* args, bool is_repeated) {
    if (tickline_cursor* cursor = plain_cursor(); cursor && is_current(name, *cursor)) [[likely]] {
      auto id = static_cast<uint32_t>(name.site);
      bool has_args = args && args->text.size;
      uint32_t args_id = has_args && is_repeated && is_current(*args, *cursor) ? args->site : 0;
      if (!has_args && sequence < 0) {
        if (write(*cursor, TICKLINE_TAG_BEGIN, id)) return token(*cursor, id);
      } else if (!has_args || args_id >= TICKLINE_FIRST_NAME) {
        uint64_t details = static_cast<uint64_t>(sequence + 1) << TICKLINE_SEQUENCE_SHIFT | args_id;
        if (write(*cursor, TICKLINE_TAG_BEGIN_OPERATOR, id, &details)) return token(*cursor, id);
      }
    }
    return args ? g_api->begin_operator_with(thread_, &name, sequence, args, is_repeated)
                : g_api->begin_operator(thread_, &name, sequence);
  }

  [[gnu::always_inline]] void end(tickline_span span) {
    uint32_t id = span & ((1 << TICKLINE_SPAN_TRACK_SHIFT) - 1);
    tickline_cursor* cursor = plain_cursor();
    if (!cursor || span != token(*cursor, id) || !write(*cursor, TICKLINE_TAG_END, id))
        [[unlikely]] {
      g_api->end_operator(thread_, span);
    }
  }

 private:
  [[gnu::always_inline]] tickline_cursor* plain_cursor() const {
    uint64_t epoch =
        __atomic_load_n(__atomic_load_n(&gate_->epoch, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED);
    if (epoch == __atomic_load_n(&gate_->idle_epoch, __ATOMIC_RELAXED)) return nullptr;
    tickline_cursor* cursor = *thread_;
    return cursor && cursor->epoch == epoch && cursor->is_plain ? cursor : nullptr;
  }

  static bool is_current(const tickline_cached_text& text, const tickline_cursor& cursor) {
    return text.site >> 32 == cursor.recording_number;
  }

  static tickline_span token(const tickline_cursor& cursor, uint32_t id) {
    return uint64_t{cursor.recording_number} << TICKLINE_SPAN_RECORDING_SHIFT |
           uint64_t{cursor.current_track} << TICKLINE_SPAN_TRACK_SHIFT | id;
  }

  [[gnu::always_inline]] static bool write(tickline_cursor& cursor, uint64_t tag, uint64_t id,
                                           const uint64_t* details = nullptr) {
#if defined(__x86_64__)
    uint64_t now = __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t now;
    asm volatile("mrs %0, cntvct_el0" : "=r"(now));
#else
    uint64_t now = cursor.base_ticks + cursor.window_ticks;
#endif
    uint64_t offset = now - cursor.base_ticks, *slot = cursor.position[0];
    ptrdiff_t words = details ? 2 : 1;
    if (offset >= cursor.window_ticks || cursor.position[1] - slot < words) return false;
    cursor.position[0] = slot + words;
    if (details) slot[1] = *details;
    uint64_t head = offset << TICKLINE_OFFSET_SHIFT | id << TICKLINE_NAME_SHIFT | tag;
    __atomic_store_n(slot, head, __ATOMIC_RELEASE);
    return true;
  }

  const tickline_gate* const gate_ = g_api->gate;
  const tickline_thread thread_ = g_api->this_thread();
};

}  // namespace tickline::bridge
