// Samples every Python thread of one process.
#pragma once

#include <memory>
#include <vector>

#include "sampler/sample_writer.h"
#include "sampler/short_waits.h"
#include "sampler/wait_causes.h"

namespace tickline::sampler {

class SampledProcess {
 public:
  enum class Status { kSampled, kEnded, kUnreadable };  // the last leaves its cause in errno

  // `subject` is a copy of the process's.
  SampledProcess(const Enrolment& enrolment, std::unique_ptr<Subject> subject,
                 std::unique_ptr<SampleWriter> writer);

  pid_t pid() const { return memory_.pid(); }
  Status sample();

  // Ends the samples of the threads that have exited, and those of the thread that is stopping the
  // profile.
  void end_finished_threads(uint32_t stopping_tid);

 private:
  // One of the interpreter's thread states.
  struct Thread {
    Address address;
    uint64_t id;
    uint32_t tid = 0;
    std::unique_ptr<ThreadProbe> probe;
    ShortWaits short_waits;
    std::optional<EncodedSample> latest;  // empty while it is not being sampled
    int64_t written_at_ns = 0;
    uint64_t context_version = 0;
    LoopPosition loop;
  };

  Copy state_at(Address address) const { return memory_.copy(address, layout_.thread.size); }
  void list_threads(Address newest, int64_t now_ns);
  void sample(Thread& thread, const Subject::Live& live, int64_t now_ns);
  Address gil_holder() const;
  bool has_paused_or_left_since(const Subject::Live& before) const;
  bool find_tid(Thread& thread);
  void write(Thread& thread, int64_t now_ns);
  void end(Thread& thread);

  const Enrolment enrolment_;
  const std::unique_ptr<Subject> subject_;
  const tickline_layout& layout_;
  const RemoteMemory memory_;
  const std::unique_ptr<SampleWriter> writer_;
  StackReader stacks_;
  WaitCauses causes_;
  std::vector<Thread> threads_;  // the newest first, as the interpreter lists them
  int64_t listed_at_ns_ = 0;
};

}  // namespace tickline::sampler
