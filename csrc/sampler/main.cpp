// tickline-sampler TREE RUN HZ
//
// Samples the processes of one run, from outside them, so that no fault of its own can harm them.
// TREE is the address of their control block. It ends when the run does.
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <list>
#include <system_error>

#include "sampler/pace.h"
#include "sampler/sampled_process.h"

namespace tickline::sampler {
namespace {

// Even at a low rate, the sampler looks this often for whether the profiling process has died.
constexpr int64_t kLongestSleepNs = 100'000'000;

class Sampler {
 public:
  Sampler(ProcessTree& tree, const PublishedSettings& run, SamplerStatus& status,
          ChildCounts& counts)
      : tree_(tree), run_(run), status_(status), counts_(counts) {}

  void run(double hz) {
    Pace pace(hz);
    int64_t due_ns = pace.next_round_ns(clock::nanoseconds(CLOCK_MONOTONIC));
    for (uint32_t bell = tree_.doorbell(); tree_.is_running(run_.run.id); bell = tree_.doorbell()) {
      if (uint32_t asked = status_.questions; asked != status_.answers) answer(asked);
      if (int64_t now_ns = clock::nanoseconds(CLOCK_MONOTONIC); now_ns >= due_ns) {
        if (!take_round()) break;
        due_ns = pace.next_round_ns(now_ns);
      }
      int64_t left_ns = due_ns - clock::nanoseconds(CLOCK_MONOTONIC);
      platform::wait_for_change(tree_.doorbell(), bell,
                                std::clamp<int64_t>(left_ns, 0, kLongestSleepNs));
    }
    processes_.clear();
    // A profile that stops reads its temporary files and removes them. One that has died cannot.
    if (has_slot()) remove_temporary(paths_);
  }

 private:
  // No sample is taken now, since it would always find the asking thread waiting for this answer.
  void answer(uint32_t question) {
    add_enrolled();
    for (SampledProcess& process : processes_) {
      if (process.pid() == leader_) process.end_finished_threads(status_.asking_tid);
    }
    if (!has_slot()) return;
    status_.answers = question;
    platform::wake_all(status_.answers);
  }

  void add_enrolled() {
    for (const Enrolment& enrolment : tree_.enrolments_from(next_enrolment_)) {
      if (enrolment.run == run_.run.id) add(enrolment);
    }
  }

  // Returns false if the profiling process has gone, which ends the run.
  bool take_round() {
    add_enrolled();
    bool goes_on = true;
    processes_.remove_if([&](SampledProcess& process) {
      SampledProcess::Status status = process.sample();
      if (status == SampledProcess::Status::kUnreadable) count_failure(status_.unreadable, errno);
      goes_on &= status != SampledProcess::Status::kEnded || process.pid() != leader_;
      return status != SampledProcess::Status::kSampled;
    });
    return goes_on;
  }

  void add(const Enrolment& enrolment) try {
    if (!leader_) leader_ = enrolment.pid;
    auto subject = std::make_unique<Subject>();
    if (!RemoteMemory(enrolment.pid).read(enrolment.address, subject.get(), sizeof(Subject))) {
      if (errno != ESRCH && errno != EFAULT) count_failure(status_.unreadable, errno);
      return;
    }
    if (subject->live.token != enrolment.token) return;
    // A child may have less privilege than the sampler, so it chooses only the name of its file.
    std::string path = texts_of(*subject)[Subject::kSamplesPath];
    path = run_.folder + ("/" + path.substr(path.rfind('/') + 1));
    if (!path.ends_with(kSamplesSuffix)) return;
    if (run_.folder_is_temporary) mkdir(run_.folder, 0700);
    auto writer = std::make_unique<SampleWriter>(run_, counts_, path);
    if (!has_slot()) return remove_temporary({path});  // the profile may have cleaned up already
    if (run_.folder_is_temporary) paths_.push_back(path);
    processes_.emplace_back(enrolment, std::move(subject), std::move(writer));
  } catch (const std::system_error& error) {
    count_failure(status_.unwritable, error.code().value());
  }

  // Once the run has stopped, its place in the control block may be another's.
  bool has_slot() const { return tree_.sampler_of(run_.run.id) == &status_; }

  void count_failure(std::atomic<uint32_t>& count, int cause) {
    if (!has_slot()) return;
    status_.cause = cause;
    ++count;
  }

  void remove_temporary(const std::vector<std::string>& paths) const {
    if (!run_.folder_is_temporary) return;
    for (const std::string& path : paths) unlink(path.c_str());
    rmdir(run_.folder);
  }

  ProcessTree& tree_;
  const PublishedSettings run_;
  SamplerStatus& status_;
  ChildCounts& counts_;
  pid_t leader_ = 0;  // the profiling process, which enrols first
  uint64_t next_enrolment_ = 0;
  std::list<SampledProcess> processes_;
  std::vector<std::string> paths_;  // of the temporary files
};

// A sample that had to wait for the program to block would understate its running. From Linux 6.12,
// a process that asks for short turns gets a core as soon as it wakes.
void ask_for_prompt_wakeups() {
  struct {
    uint32_t size = sizeof *this, policy = SCHED_OTHER;
    uint64_t flags = 0;
    int32_t nice = getpriority(PRIO_PROCESS, 0);
    uint32_t priority = 0;
    uint64_t turn_ns = 100'000, deadline_ns = 0, period_ns = 0;
  } attributes;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
  // With slack, the kernel would fire our timer together with one of the program's.
  prctl(PR_SET_TIMERSLACK, 1);
}

// A pipe or a lock of the program's must not be kept open, nor its current folder kept mounted.
void let_go_of_inheritance() {
  std::vector<int> descriptors;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  for (int descriptor : descriptors) close(descriptor);
  std::filesystem::current_path("/", error);
  // It was started with every signal blocked.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void set_limits() {
  rlimit no_core{}, files{};
  setrlimit(RLIMIT_CORE, &no_core);  // a core would hold copies of the program's memory
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace
}  // namespace tickline::sampler

int main(int count, char** arguments) {
  using namespace tickline;
  if (count != 4) {
    std::fputs("tickline starts this program itself; use `tickline run`.\n", stderr);
    return 2;
  }
  sampler::let_go_of_inheritance();
  sampler::set_limits();
  sampler::ask_for_prompt_wakeups();
  ProcessTree tree;
  uint64_t id = std::strtoull(arguments[2], nullptr, 10);
  if (!tree.join(arguments[1])) return 1;
  SamplerStatus* status = tree.sampler_of(id);
  ChildCounts* counts = tree.child_counts_of(id);
  std::optional<PublishedSettings> run = tree.settings_of(id);
  if (!run || !status || !counts) return 0;
  clock::g_source = run->run.clock;
  sampler::Sampler(tree, *run, *status, *counts).run(std::strtod(arguments[3], nullptr));
}
