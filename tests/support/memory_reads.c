// Preloaded in place of the system's rules for reading another process. MEMORY_READS chooses them:
//   refuse   every read fails, as under a container's filter
//   kill     the reader is killed, as under a strict filter
//   yama     only the process that the target has named may read it; YAMA_FOLDER keeps the names
//   slow     every read takes a millisecond, as if the reader kept losing its core
//   garble   reads succeed, but some of what they return is changed; GARBLE_SEED seeds that
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static int is_mode(const char* mode) { return strcmp(getenv("MEMORY_READS"), mode) == 0; }

static void permission_path(char* path, size_t size, long target, long reader) {
  snprintf(path, size, "%s/%ld-%ld", getenv("YAMA_FOLDER"), target, reader);
}

int prctl(int option, ...) {
  va_list list;
  va_start(list, option);
  long values[4];
  for (int at = 0; at < 4; ++at) values[at] = va_arg(list, long);
  va_end(list);
  if (option != PR_SET_PTRACER || !getenv("YAMA_FOLDER")) {
    return syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
  }
  char path[4096];
  permission_path(path, sizeof path, getpid(), values[0]);
  return fclose(fopen(path, "w"));
}

// The sampler slows down according to the CPU time that it uses. A fuzzer wants all the rounds it
// can get.
int clock_gettime(clockid_t clock, struct timespec* time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (clock == CLOCK_THREAD_CPUTIME_ID && is_mode("garble")) memset(time, 0, sizeof *time);
  return result;
}

// Words are replaced by extremes, by near misses, and by words of earlier reads, which make
// plausible pointers and cycles.
static void garble(char* bytes, size_t size) {
  static uint64_t seen[256];
  static int is_seeded;
  if (!is_seeded++) srandom(atoi(getenv("GARBLE_SEED")));
  if (size < 8) return;
  uint64_t word;
  memcpy(&seen[random() % 256], bytes + random() % (size / 8) * 8, 8);
  if (random() % 8) return;
  for (long left = 1 + random() % (1 + size / 64); left > 0; --left) {
    char* place = bytes + random() % (size / 8) * 8;
    memcpy(&word, place, 8);
    uint64_t choices[] = {0,
                          UINT64_MAX,
                          INT64_MAX,
                          word + (random() % 65 - 32) * 8,
                          word ^ (uint64_t)1 << random() % 64,
                          (uint64_t)random() << 33 ^ random(),
                          seen[random() % 256],
                          seen[random() % 256]};
    memcpy(place, &choices[random() % 8], 8);
  }
}

ssize_t process_vm_readv(pid_t pid, const struct iovec* local, unsigned long local_count,
                         const struct iovec* remote, unsigned long remote_count,
                         unsigned long flags) {
  char path[4096];
  if (is_mode("slow")) usleep(1000);
  if (is_mode("kill")) raise(SIGKILL);
  if (is_mode("yama")) permission_path(path, sizeof path, pid, getpid());
  if (is_mode("refuse") || (is_mode("yama") && access(path, F_OK) != 0)) {
    errno = EPERM;
    return -1;
  }
  ssize_t copied =
      syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
  // The first read is of tickline's own description of the process. A change to that just ends the
  // sampling, so it is left alone.
  static void* description;
  if (!description) description = remote[0].iov_base;
  if (copied > 0 && is_mode("garble") && remote[0].iov_base != description) {
    for (unsigned long at = 0; at < local_count; ++at)
      garble(local[at].iov_base, local[at].iov_len);
  }
  return copied;
}
