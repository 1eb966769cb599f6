// Makes each new thread start late, as on a busy machine. A thread starts once Python has exited,
// or after half a second if something waits for it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
  void* (*run)(void*);
  void* argument;
} Start;

static atomic_int g_is_exiting;

static void* start_late(void* argument) {
  Start start = *(Start*)argument;
  free(argument);
  for (int turn = 0; turn < 500 && !g_is_exiting; ++turn) usleep(1000);
  return start.run(start.argument);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*),
                   void* argument) {
  __typeof__(pthread_create)* create = dlsym(RTLD_NEXT, "pthread_create");
  Start* start = malloc(sizeof *start);
  *start = (Start){run, argument};
  return create(thread, attributes, start_late, start);
}

__attribute__((destructor)) static void let_threads_run(void) {
  g_is_exiting = 1;
  usleep(100000);
}
