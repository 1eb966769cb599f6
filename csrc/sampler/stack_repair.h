// Makes the frames of a running thread agree with each other.
//
// The thread goes on while it is read, so in code that makes many calls the frames that its links
// led to are stale. Dropping those samples would understate exactly that code. They are repaired
// instead, from the outermost frame inwards, because a frame's instruction says what is running
// inside it. Where that cannot be read, the stack ends early, at the line that made the call.
#pragma once

#include <vector>

#include "sampler/frame_reader.h"

namespace tickline::sampler {

// Make a new one for each sample, because it counts that sample's extra reads against a limit.
class StackRepair {
 public:
  StackRepair(const Objects& objects, Opcodes opcodes, FrameReader& reader)
      : objects_(objects), opcodes_(opcodes), reader_(reader) {}

  // `linked` is outermost first. `returned` is the address of one more frame that the thread was
  // in, but that had ended by the time that it was copied, or 0.
  std::vector<LiveFrame> repair(const std::vector<LiveFrame>& linked, Address returned);

  // Whether the frame is in native code that may resume a generator which is not one of its
  // operands.
  bool may_hide_generator(const LiveFrame& frame) const;

 private:
  // A frame and its possible caller, read again in one system call. `parent` is empty unless it
  // was still, or again, at the same instruction.
  struct Look {
    std::optional<LiveFrame> parent, child;
    const Copy* around_child;
  };

  std::optional<Look> look(const LiveFrame& parent, Address child, bool copies_page = false);
  bool is_stale(const LiveFrame& parent, const LiveFrame& child) const;
  std::optional<int32_t> generator_slot(const LiveFrame& frame) const;
  Address generator_in(const LiveFrame& frame, int32_t slot) const;
  std::optional<LiveFrame> running_generator(const LiveFrame& parent, const LiveFrame* linked);
  std::optional<LiveFrame> generator_given_to(const LiveFrame& parent, int32_t slot);
  std::optional<LiveFrame> confirmed(const LiveFrame& parent, const LiveFrame& generator);
  std::optional<LiveFrame> function_called_by(const LiveFrame& parent, Address next);
  std::optional<LiveFrame> function_called_back(const LiveFrame& parent, Address next);

  const Objects& objects_;
  const Opcodes opcodes_;
  FrameReader& reader_;
  int looks_ = 0, misses_in_a_row_ = 0;
};

}  // namespace tickline::sampler
