// Says what a blocked thread is waiting for, from its system call and the descriptors in that.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/sample_record.h"
#include "sampler/stack_reader.h"
#include "sampler/thread_probe.h"

namespace tickline::sampler {

class WaitCauses {
 public:
  WaitCauses(const RemoteMemory& memory, const tickline_layout& layout);

  ThreadState of(const SystemCall& call, const Stack& stack, uint32_t tid, int64_t now_ns);

 private:
  struct Wait {
    std::vector<int> descriptors;
    bool has_timeout;
  };

  std::optional<Wait> wait_for_several(const SystemCall& call) const;
  std::vector<int> in_poll(Address entries, uint64_t count) const;
  std::vector<int> in_select(const SystemCall& call) const;
  std::vector<int> in_epoll(uint64_t descriptor) const;
  ThreadState of_several(const Wait& wait, bool is_event_loop, uint32_t tid);
  ThreadState of_descriptor(uint64_t descriptor, uint32_t tid);
  bool is_local_socket(int descriptor) const;
  bool is_held_by_child(const std::string& pipe, uint32_t tid) const;

  const RemoteMemory& memory_;
  const tickline_layout& layout_;
  const std::string folder_;
  // These answers take many system calls, so they are kept for a second.
  std::unordered_map<std::string, bool> childrens_pipes_;
  std::vector<uint64_t> crowded_epolls_;
  int64_t forgotten_at_ns_ = 0;
};

}  // namespace tickline::sampler
