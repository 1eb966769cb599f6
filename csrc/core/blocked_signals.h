// Keeps the program's signals away from the threads that we start.
#pragma once

#include <signal.h>

#include <initializer_list>

namespace tickline {

// Hold one while starting a thread, which inherits its creator's mask. A signal for the process may
// go to any thread that has not blocked it, and would then not wake the main thread.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace tickline
