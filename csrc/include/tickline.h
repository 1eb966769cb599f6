/* Record spans from C or C++, in any Python extension, with or without the GIL.
 *
 * Put tickline.get_include() on the include path; there is nothing to link. Include this after
 * Python.h in the file that initialises your module, and call tickline_import() there. Other files
 * need no Python headers. Until that call, and whenever no profile runs, every function here
 * returns at once.
 *
 * None of them throws or fails, and any thread may call them. They are not async-signal-safe.
 */
#ifndef TICKLINE_H
#define TICKLINE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TICKLINE_API_VERSION 1

/* A UTF-8 name that does not change, with room for tickline to cache its id. Make it static:
 *   static tickline_name decode = TICKLINE_NAME("decode");  */
typedef struct tickline_name {
  const char* text;
  uint64_t reserved;
} tickline_name;

#define TICKLINE_NAME(text) {(text), 0}

/* An open span. It must end on the thread that began it. */
typedef uint64_t tickline_span;

/* An open span that may end on any thread. */
typedef struct tickline_async_span {
  uint64_t reserved[3];
} tickline_async_span;

/* Later versions only append to this table. */
typedef struct tickline_api {
  uint32_t version;
  int (*recording)(void);
  tickline_span (*begin)(tickline_name* name);
  tickline_span (*begin_text)(const char* text, size_t length);
  void (*end)(tickline_span span);
  tickline_async_span (*begin_async)(tickline_name* name);
  void (*end_async)(tickline_async_span span);
  void (*instant)(tickline_name* name);
  void (*counter)(tickline_name* name, double value);
} tickline_api;

/* Each shared library that includes this header has its own copy of this pointer. */
__attribute__((weak, visibility("hidden"))) const tickline_api* tickline_table;

#ifdef Py_PYTHON_H
/* Returns 0, or -1 with ImportError set. To make tickline optional, clear the error and go on. */
static inline int tickline_import(void) {
  const tickline_api* table = (const tickline_api*)PyCapsule_Import("tickline._recorder.c_api", 0);
  if (table && table->version < TICKLINE_API_VERSION) {
    PyErr_SetString(PyExc_ImportError, "this extension needs a newer tickline; upgrade it");
    return -1;
  }
  tickline_table = table;
  return table ? 0 : -1;
}
#endif

static inline int tickline_recording(void) { return tickline_table && tickline_table->recording(); }

static inline tickline_span tickline_begin(tickline_name* name) {
  return tickline_table ? tickline_table->begin(name) : 0;
}

/* For a name made at run time. The text is copied. */
static inline tickline_span tickline_begin_text(const char* text, size_t length) {
  return tickline_table ? tickline_table->begin_text(text, length) : 0;
}

static inline void tickline_end(tickline_span span) {
  if (tickline_table) tickline_table->end(span);
}

static inline tickline_async_span tickline_begin_async(tickline_name* name) {
  tickline_async_span none = {{0, 0, 0}};
  return tickline_table ? tickline_table->begin_async(name) : none;
}

static inline void tickline_end_async(tickline_async_span span) {
  if (tickline_table) tickline_table->end_async(span);
}

static inline void tickline_instant(tickline_name* name) {
  if (tickline_table) tickline_table->instant(name);
}

static inline void tickline_counter(tickline_name* name, double value) {
  if (tickline_table) tickline_table->counter(name, value);
}

#ifdef __cplusplus
} /* extern "C" */

namespace tickline {

/* A span that lasts as long as this object. */
class Scope {
 public:
  explicit Scope(tickline_name& name) : span_(tickline_begin(&name)) {}
  Scope(const char* text, size_t length) : span_(tickline_begin_text(text, length)) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { tickline_end(span_); }

 private:
  tickline_span span_;
};

} /* namespace tickline */
#endif

#endif /* TICKLINE_H */
