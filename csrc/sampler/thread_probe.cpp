#include "sampler/thread_probe.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace tickline::sampler {
namespace {

// A delay is charged to the samples that follow it, so it must not be kept for much later work.
// This is over two periods of a container's usual CPU quota.
constexpr int64_t kMostUnspentDelayNs = 250'000'000;

SystemCall parse_call(const std::string& text) {
  char* rest;
  SystemCall call{std::strtoll(text.c_str(), &rest, 10)};
  for (uint64_t& argument : call.arguments) argument = std::strtoull(rest, &rest, 16);
  return call;
}

// The second of three numbers: time on a core, time waiting for one, and turns on one.
int64_t delay_in(const std::string& schedule) {
  return std::strtoll(schedule.c_str() + std::min(schedule.find(' '), schedule.size()), nullptr,
                      10);
}

}  // namespace

ThreadProbe::ThreadProbe(const std::string& folder)
    : folder_(folder), call_file_(folder + "/syscall"), schedule_file_(folder + "/schedstat") {}

ThreadProbe::Reading ThreadProbe::read(int64_t now_ns) {
  // The system call comes last, so that it is closest in time to the reading of the stack.
  std::string schedule = schedule_file_.read(), call = call_file_.read();
  if (call.empty()) {
    // Sandboxes such as gVisor have neither file, and say only whether the thread is running.
    std::string status = read_proc_file(folder_ + "/stat");
    call = status.substr(status.rfind(')') + 1, 2) == " R" ? "running" : "-1";
  }
  bool is_running = call.starts_with("running");
  bool is_counted = !schedule.empty() && !schedule.starts_with("0 0 0");
  Reading reading{is_running || !is_counted || schedule != schedule_ || call != call_};
  if (!is_running) reading.blocked_in = parse_call(call);

  int64_t earlier_delay = std::exchange(delay_ns_, delay_in(schedule));
  if (int64_t earlier = std::exchange(read_at_ns_, now_ns)) {
    unspent_delay_ns_ =
        std::min(unspent_delay_ns_ + delay_ns_ - earlier_delay, kMostUnspentDelayNs);
    reading.lacks_core = is_running && spend_delay(now_ns - earlier);
  }
  call_ = std::move(call);
  schedule_ = std::move(schedule);
  return reading;
}

// Whether a thread has a core at this instant would mislead, since the sampler may have just taken
// that core. So the kernel's exact total of delay is shared out among the samples that find it
// ready.
bool ThreadProbe::spend_delay(int64_t interval_ns) {
  if (2 * unspent_delay_ns_ < interval_ns) return false;
  unspent_delay_ns_ -= interval_ns;
  return true;
}

}  // namespace tickline::sampler
