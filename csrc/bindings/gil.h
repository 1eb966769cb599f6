// Releases the GIL in a way that is safe in a daemon thread.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace tickline::bindings {

// Runs `call`, which uses a part of Python's C API that may wait for the GIL.
//
// Before Python 3.14, a daemon thread that waits for the GIL while the interpreter exits is ended
// by unwinding its stack. Our destructors would then abort or touch freed objects, so the thread
// sleeps forever instead, as it does in 3.14.
template <class Call>
auto call_python(Call call) noexcept {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

// Use this instead of pybind11::gil_scoped_release, which does not survive that unwinding.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    call_python([&] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

template <class Work>
auto without_gil(Work work) {
  WithoutGil unlocked;
  return work();
}

}  // namespace tickline::bindings
