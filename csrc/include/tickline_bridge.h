/* What the PyTorch bridge needs beyond tickline.h. Private: it may change in any release, since
 * the bridge is always compiled from the source that ships beside it. */
#ifndef TICKLINE_BRIDGE_H
#define TICKLINE_BRIDGE_H

#include "tickline.h"

typedef struct tickline_text {
  const char* data;
  size_t size;
} tickline_text;

/* Text that the caller keeps, and may use again. `site` starts at 0 and is the recorder's. */
typedef struct tickline_kept {
  tickline_text text;
  uint64_t site;
} tickline_kept;

/* Good on one thread, for as long as it lives. */
typedef const void* tickline_thread;

typedef struct tickline_allocation {
  int64_t bytes, address, total_allocated, total_reserved;
  uint8_t device_type; /* 0 for the host */
  int8_t device_index;
} tickline_allocation;

/* `args` is the inside of a JSON object, and `sequence` is autograd's number or -1. */
typedef struct tickline_bridge_api {
  const tickline_api* base;
  tickline_thread (*this_thread)(void);
  tickline_span (*begin_operator)(tickline_thread thread, tickline_kept* name, int64_t sequence);
  /* If `args` `recur`, they are stored once for the whole recording. */
  tickline_span (*begin_operator_with)(tickline_thread thread, tickline_kept* name,
                                       int64_t sequence, tickline_kept* args, int recur);
  void (*end_operator)(tickline_thread thread, tickline_span span);
  tickline_async_span (*begin_scope)(tickline_text name, tickline_text args, int64_t sequence,
                                     int is_user_scope);
  /* As end_async, for work that went on after its caller returned, whichever thread ends it. */
  void (*end_detached)(tickline_async_span span);
  void (*allocation)(tickline_name* name, const tickline_allocation* allocation);
  /* A "Record function id", or 0 unless this process is making an execution trace. */
  int64_t (*next_record_id)(void);
  /* Each of these writes at most 6 * size + 32 bytes of JSON, and returns the new end. */
  char* (*write_string)(char* out, tickline_text text);
  char* (*write_real)(char* out, double value);
} tickline_bridge_api;

#endif /* TICKLINE_BRIDGE_H */
