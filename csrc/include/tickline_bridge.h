/* What the PyTorch bridge needs beyond tickline.h. Private: it may change in any release, since
 * the bridge is always compiled from the source that ships beside it. */
#ifndef TICKLINE_BRIDGE_H
#define TICKLINE_BRIDGE_H

#include "tickline.h"

typedef struct tickline_text {
  const char* data;
  size_t size;
} tickline_text;

/* A string that the caller keeps and may pass again. The caller sets `site` to 0 at first, and the
 * recorder caches the string's id there. */
typedef struct tickline_cached_text {
  tickline_text text;
  uint64_t site;
} tickline_cached_text;

/* The part of a thread's log that the write path uses, so that the bridge can write inline. */
typedef struct tickline_cursor {
  uint64_t epoch; /* in which the recorder last found that this log is of the active recording */
  uint64_t base_ticks;
  uint64_t window_ticks; /* the fast path is open for this long after the base; 0 closes it */
  uint32_t recording_number;
  uint32_t current_track;
  uint64_t** position; /* the next free word, and the end of its block */
  int is_plain;        /* the clock is the cycle counter, and the thread has run no task */
} tickline_cursor;

/* Nothing is being recorded while the value at `epoch` is `idle_epoch`. Read all three atomically.
 */
typedef struct tickline_gate {
  const uint64_t* epoch;
  uint64_t idle_epoch;
} tickline_gate;

/* Where a thread keeps its cursor, or null. Only that thread may use it, while it lives. */
typedef tickline_cursor* const* tickline_thread;

/* These repeat csrc/core/record.h and c_api.cpp, which checks them. */
enum {
  TICKLINE_TAG_BEGIN = 1,
  TICKLINE_TAG_END = 2,
  TICKLINE_TAG_BEGIN_OPERATOR = 6,
  TICKLINE_NAME_SHIFT = 4,
  TICKLINE_OFFSET_SHIFT = 28,
  TICKLINE_SEQUENCE_SHIFT = 24,
  TICKLINE_FIRST_NAME = 64,
  TICKLINE_SPAN_TRACK_SHIFT = 24,
  TICKLINE_SPAN_RECORDING_SHIFT = 48
};

typedef struct tickline_allocation {
  int64_t bytes, address, total_allocated, total_reserved;
  uint8_t device_type; /* 0 for the host */
  int8_t device_index;
} tickline_allocation;

/* What may show that a step begins. A program's steps follow the strongest sign that it gives. */
typedef enum tickline_step_sign {
  TICKLINE_SIGN_FETCH = 1, /* a DataLoader begins to fetch a batch */
  TICKLINE_SIGN_UPDATE,    /* an optimizer's step has ended */
  TICKLINE_SIGN_MARK       /* the program has marked a step */
} tickline_step_sign;

/* `args` holds the members of a JSON object, and `sequence` is autograd's sequence number or -1. */
typedef struct tickline_bridge_api {
  const tickline_api* base;
  const tickline_gate* gate;
  tickline_thread (*this_thread)(void);
  tickline_span (*begin_operator)(tickline_thread thread, tickline_cached_text* name,
                                  int64_t sequence);
  /* If `is_repeated` is set, the arguments are stored once for the whole recording. */
  tickline_span (*begin_operator_with)(tickline_thread thread, tickline_cached_text* name,
                                       int64_t sequence, tickline_cached_text* args,
                                       int is_repeated);
  void (*end_operator)(tickline_thread thread, tickline_span span);
  tickline_async_span (*begin_scope)(tickline_text name, tickline_text args, int64_t sequence,
                                     int is_user_scope);
  /* Like end_async, for work that continued after its caller returned. The span is marked as
   * asynchronous even if it ends on the thread that began it. */
  void (*end_detached)(tickline_async_span span);
  void (*allocation)(tickline_name* name, const tickline_allocation* allocation);
  /* Returns a new "Record function id", or 0 if no execution trace is being recorded. */
  int64_t (*next_record_id)(void);
  /* These serve an overhead budget. csrc/core/operator_budget.h describes the last two. */
  uint64_t (*ticks)(void);
  void (*count_operators)(uint64_t count);
  void (*note_step_sign)(tickline_step_sign sign, uint64_t before, uint64_t operators,
                         uint64_t nodes);
  /* Each of these writes at most 6 * size + 32 bytes of JSON, and returns the new end. */
  char* (*write_string)(char* out, tickline_text text);
  char* (*write_real)(char* out, double value);
} tickline_bridge_api;

#endif /* TICKLINE_BRIDGE_H */
