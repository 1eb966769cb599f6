// Reads one of the interpreter's frames out of a copy of its memory.
#pragma once

#include <deque>
#include <optional>

#include "sampler/code_cache.h"

namespace tickline::sampler {

struct LiveFrame {
  const Instruction& instruction() const { return code->instructions[unit]; }
  size_t opcode_unit() const { return unit - instruction().units_past_opcode; }
  bool resumes_tasks() const {
    return code->role == Code::Role::kEventLoop && instruction().callable_slot >= 0;
  }
  bool is_at_place_of(const LiveFrame& other) const {
    return code == other.code && opcode_unit() == other.opcode_unit();
  }

  Address address, previous, function, bytecode;
  Code* code;
  size_t unit;
  bool is_in_generator, is_called_from_c;
  const Copy* copy;  // frames from the same copy were read at almost the same moment
};

// There is no `frame` if the interpreter made it for itself, if it has not yet started, or if it
// has ended and no longer says what it ran.
struct Link {
  Address previous;
  bool is_in_generator;
  std::optional<LiveFrame> frame;
};

class FrameReader {
 public:
  FrameReader(const Objects& objects, CodeCache& codes) : objects_(objects), codes_(codes) {}

  // Frames point into their copies, which are kept until the next begin_sample().
  const Copy& keep(Copy copy) { return copies_.emplace_back(std::move(copy)); }
  void begin_sample() { copies_.clear(); }

  // An unfilled copy for the frame at `address`, whose size is not yet known.
  Copy room_for(Address address) const;

  // These two return nothing if there is no frame at `address`. `copy` must have come from keep().
  std::optional<Link> read(const Copy& copy, Address address);
  std::optional<LiveFrame> frame_in(const Copy& copy, Address address) {
    return read(copy, address).value_or(Link{}).frame;
  }

  // The next three return 0 if there is no such object.
  Address local_of(const LiveFrame& frame, size_t index) const;
  Address operand_of(const LiveFrame& frame, size_t slot) const;
  Address callable_of(const LiveFrame& frame) const;

 private:
  Address bytecode_of(Address code, int32_t copy_index) const;

  const Objects& objects_;
  CodeCache& codes_;
  std::deque<Copy> copies_;
};

}  // namespace tickline::sampler
