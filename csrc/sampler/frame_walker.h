// Finds the frames of a thread that may be running.
//
// The thread goes on while it is read, so in code that makes many calls the pointer to its current
// frame is stale by the time that the frames are copied. Dropping those samples would understate
// exactly that code. They are repaired instead, from the frames that were copied together.
#pragma once

#include <optional>
#include <vector>

#include "sampler/code_cache.h"

namespace tickline::sampler {

struct LiveFrame {
  const Instruction& instruction() const { return code->instructions[unit]; }

  Address address, previous, function, bytecode;
  Code* code;
  size_t unit;
  bool is_in_generator, is_called_from_c;
};

class FrameWalker {
 public:
  FrameWalker(const Objects& objects, CodeCache& codes) : objects_(objects), codes_(codes) {}

  // `thread` is a fresh copy of a thread state. Returns its frames, outermost first, or nothing if
  // it runs no Python. They are valid until the next call.
  std::optional<std::vector<LiveFrame>> walk(const Copy& thread, bool is_running);

  // The next two read a frame of the latest walk. They return 0 if there is no such object.
  Address callable_of(const LiveFrame& frame) const;
  Address local_of(const LiveFrame& frame, size_t index) const;

 private:
  struct Chunk {
    Copy copy;
    Address first_frame, top;
  };

  // A frame that the interpreter made for itself, or has not yet started, has no `frame`.
  struct Link {
    Address previous;
    std::optional<LiveFrame> frame;
  };

  void copy_chunks(const Copy& thread);
  Copy copy_of(Address address, size_t size) const;
  std::optional<Link> read_link(Address address);
  Address bytecode_of(Address code, int32_t copy_index) const;
  std::optional<size_t> depth_of(Address address) const;
  Address frame_below(size_t depth);
  std::vector<LiveFrame> follow_links(Address current);
  bool is_stale_child(const LiveFrame& parent, const LiveFrame& child) const;
  void repair(std::vector<LiveFrame>& frames);

  const Objects& objects_;
  CodeCache& codes_;
  std::vector<Chunk> chunks_;  // the newest first
};

}  // namespace tickline::sampler
