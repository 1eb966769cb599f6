// Maps torch's thread numbers to the operating system's thread ids. A backward node identifies its
// forward thread by the former, and tickline's tracks use the latter.
#pragma once

#include <ATen/record_function.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

namespace tickline::bridge {

class ThreadIds {
 public:
  static void add_this_thread() {
    uint64_t number = at::RecordFunction::currentThreadId();
    slot_for(number) = number << 32 | static_cast<uint32_t>(syscall(SYS_gettid));
  }

  // Returns 0 if the thread ran no recorded operator, or if thousands of threads have started
  // since.
  static uint32_t system_id(uint64_t number) {
    uint64_t entry = slot_for(number);
    return entry >> 32 == number ? static_cast<uint32_t>(entry) : 0;
  }

 private:
  static std::atomic<uint64_t>& slot_for(uint64_t number) {
    static std::atomic<uint64_t> slots[4096];
    return slots[number % std::size(slots)];
  }
};

}  // namespace tickline::bridge
