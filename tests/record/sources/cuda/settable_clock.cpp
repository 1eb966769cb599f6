// Preloaded into a test's process, so that the test can shift the wall clock for that process only.
#include <dlfcn.h>
#include <time.h>

extern "C" {

int seconds_added;

int clock_gettime(clockid_t id, timespec* time) {
  static auto* real = reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, __func__));
  int result = real(id, time);
  if (id == CLOCK_REALTIME) time->tv_sec += seconds_added;
  return result;
}
}
