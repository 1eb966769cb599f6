#include "sampler/launch.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

// glibc's other name for clone(). The sanitizers intercept that one, and take it for a fork.
extern "C" int __clone(int (*start)(void*), void* stack, int flags, void* argument, ...);

namespace tickline::sampler {
namespace {

constexpr size_t kStackBytes = 64 << 10;
constexpr int kBorrowing =
    CLONE_VM | CLONE_VFORK;  // the caller waits until the child execs or exits

struct Launch {
  char **command, **environment;
  char* second_stack;
  pid_t pid = -1;
  int error = 0;
};

// The next two run in this process's memory, so they make only system calls.

[[gnu::no_sanitize("address", "thread")]] int become_sampler(void* argument) {
  auto& launch = *static_cast<Launch*>(argument);
  // In a session of its own, it gets none of the signals that are meant for the program's group.
  syscall(SYS_setsid);
  syscall(SYS_execve, launch.command[0], launch.command, launch.environment);
  launch.error = errno;
  return 0;
}

[[gnu::no_sanitize("address", "thread")]] int start_orphan(void* argument) {
  auto& launch = *static_cast<Launch*>(argument);
  launch.pid = __clone(become_sampler, launch.second_stack, kBorrowing | SIGCHLD, &launch);
  if (launch.pid < 0) launch.error = errno;
  return 0;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

pid_t launch(const std::vector<std::string>& command, const std::vector<std::string>& environment,
             bool parent_reaps) {
  std::vector<char*> words = pointers_to(command), variables = pointers_to(environment);
  auto stacks = std::make_unique<char[]>(2 * kStackBytes);
  Launch launch{words.data(), variables.data(), stacks.get() + kStackBytes};
  char* first_stack = stacks.get() + 2 * kStackBytes;

  // A handler of the program's must not run in a process that borrows its memory.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (parent_reaps) {
    launch.pid = __clone(become_sampler, first_stack, kBorrowing | CLONE_PARENT, &launch);
    if (launch.pid < 0) launch.error = errno;
  } else if (pid_t middle = __clone(start_orphan, first_stack, kBorrowing, &launch); middle > 0) {
    // This child was made to send no signal when it ends, which also hides it from a plain wait().
    waitpid(middle, nullptr, __WCLONE);
  } else {
    launch.error = errno;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = launch.error;
  return launch.error ? -1 : launch.pid;
}

}  // namespace tickline::sampler
