#include "bindings/recorder/quiet_thread.h"

#include <pthread.h>
#include <semaphore.h>

#include <cerrno>

#include "bindings/gil.h"
#include "bindings/recorder/compat.h"
#include "core/blocked_signals.h"

namespace tickline::bindings {
namespace {

// This lives on the creator's stack, so the thread may not use it after posting `has_entered`.
struct QuietStart {
  PyObject* function;
  sem_t has_entered;
};

// This holds no C++ object, because Python may unwind a daemon thread's stack as it exits.
void* run_quiet_thread(void* argument) {
  auto* start = static_cast<QuietStart*>(argument);
  // If this thread's creator is a daemon thread, the interpreter may have begun to exit meanwhile.
  if (compat::is_finalizing()) {
    sem_post(&start->has_entered);
    return nullptr;
  }
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject* function = Py_NewRef(start->function);
  sem_post(&start->has_entered);
  Py_XDECREF(PyObject_CallNoArgs(function));
  PyErr_Clear();
  Py_DECREF(function);
  PyGILState_Release(state);
  return nullptr;
}

int create_quiet_thread(QuietStart& start) {
  BlockedSignals blocked;
  pthread_t thread;
  int error = pthread_create(&thread, nullptr, run_quiet_thread, &start);
  return error ? error : pthread_detach(thread);
}

}  // namespace

void start_quiet_thread(pybind11::function function) {
  QuietStart start{function.ptr(), {}};
  sem_init(&start.has_entered, 0, 0);
  if (int error = create_quiet_thread(start)) {
    errno = error;
    PyErr_SetFromErrno(PyExc_OSError);
    throw pybind11::error_already_set();
  }
  WithoutGil unlocked;
  while (sem_wait(&start.has_entered)) continue;  // a signal has interrupted the wait
}

}  // namespace tickline::bindings
