#include "sampler/thread_probe.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/clock.h"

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

}  // namespace

ThreadProbe::ThreadProbe(const std::string& folder)
    : folder_(folder), call_file_(folder + "/syscall"), schedule_file_(folder + "/schedstat") {}

ThreadProbe::Totals ThreadProbe::read_totals() {
  std::string text = schedule_file_.read();
  char* rest = text.data();
  auto next = [&] { return std::strtoll(rest, &rest, 10); };
  return {next(), next(), next()};
}

ThreadProbe::Reading ThreadProbe::read() {
  // The system call comes last, so that it is closest in time to the reading of the stack.
  Totals before = std::exchange(totals_, read_totals());
  std::string call = call_file_.read();
  if (call.empty()) {
    // Sandboxes such as gVisor have neither file, and say only whether the thread is running.
    std::string status = read_proc_file(folder_ + "/stat");
    call = status.substr(status.rfind(')') + 1, 2) == " R" ? "running" : "-1";
  }
  bool is_running = call.starts_with("running");
  Reading reading{is_running || totals_ == Totals{} || totals_ != before || call != call_};
  if (!is_running) reading.blocked_in = parse_call(call);

  // Reading the `syscall` file can block for milliseconds, so the clock is read after it.
  int64_t now_ns = clock::nanoseconds(CLOCK_MONOTONIC);
  if (int64_t earlier = std::exchange(read_at_ns_, now_ns)) {
    int64_t delay_ns = totals_.delay_ns - before.delay_ns;
    reading.since_last = {now_ns - earlier, totals_.running_ns - before.running_ns + delay_ns,
                          totals_.turns - before.turns};
    unspent_delay_ns_ = std::min(unspent_delay_ns_ + delay_ns, kMostUnspentDelayNs);
    reading.lacks_core = is_running && spend_delay(reading.since_last.length_ns);
  }
  call_ = std::move(call);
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
