// Letting go of the GIL in a thread that may be a daemon.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace tickline::bindings {

// Makes a call of Python's C API that may wait for the GIL.
//
// Before 3.14, a daemon thread that does so while the interpreter exits is ended by unwinding its
// stack, and our destructors would then abort or touch dead objects. It sleeps instead, as in 3.14.
template <class Call>
auto call_python(Call call) noexcept {
  try {
    return call();
  } catch (...) {
    for (;;) pause();
  }
}

// In place of pybind11::gil_scoped_release.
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
