// Corrects samples that find a thread running because a short wait has just ended.
//
// A wait of some microseconds often ends while the sampler wakes. If the two share a core, the
// thread cannot go on to its next wait until it has been read, so it is found running too often.
// The kernel's totals show by how much. That many samples are changed from running to the wait that
// was last seen on the same stack.
#pragma once

#include <unordered_map>

#include "core/sample_record.h"
#include "sampler/thread_probe.h"

namespace tickline::sampler {

class ShortWaits {
 public:
  // Returns the state to store. Call it for each sample of one thread. `stack` is kNoName if the
  // catalog had no room for the stack, and such a sample is never changed.
  ThreadState correct(ThreadState seen, NameId stack, const ThreadProbe::Interval& since_last);

 private:
  struct Wait {
    ThreadState state;
    int64_t more_samples;  // how many more running samples may be changed to this state
  };

  void remember(ThreadState state, NameId stack, int64_t excess_samples);
  ThreadState take_wait_on(NameId stack);

  std::unordered_map<NameId, Wait> waits_;  // by stack
  // The time that the samples count as on a core or waiting for one, less the kernel's count.
  int64_t excess_ns_ = 0;
  bool was_ready_ = false;
};

}  // namespace tickline::sampler
