// Gives a thread's short waits the samples that they would lose.
//
// A wait of some microseconds often ends while the sampler wakes. If the two share a core, the
// thread cannot go on to its next wait until it has been read, so it is found running too often.
// The kernel's exact totals show by how much. That excess goes to the waits that were seen on the
// same stacks.
#pragma once

#include <unordered_map>

#include "core/sample_record.h"
#include "sampler/thread_probe.h"

namespace tickline::sampler {

class ShortWaits {
 public:
  // Call this for each sample of one thread. `stack` is kNoName if the stack has no name.
  ThreadState correct(ThreadState seen, NameId stack, const ThreadProbe::Interval& since_last);

 private:
  struct Wait {
    ThreadState state;
    int more_samples;  // that it may be given
  };

  void remember(ThreadState state, NameId stack);
  ThreadState take_wait_on(NameId stack);

  std::unordered_map<NameId, Wait> waits_;  // by stack
  int64_t excess_ns_ = 0;  // of the time that samples call running or ready, over the kernel's
  bool was_ready_ = false;
};

}  // namespace tickline::sampler
