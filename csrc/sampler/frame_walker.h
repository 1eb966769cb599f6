// Finds the frames of a thread that may be running, by following their links outwards.
#pragma once

#include <optional>
#include <vector>

#include "sampler/frame_reader.h"

namespace tickline::sampler {

class FrameWalker {
 public:
  FrameWalker(const Objects& objects, CodeCache& codes, FrameReader& reader)
      : objects_(objects), codes_(codes), reader_(reader) {}

  // `thread` is a fresh copy of a thread state. Returns its frames, outermost first, or nothing if
  // it runs no Python. They are valid until the next call.
  std::optional<std::vector<LiveFrame>> walk(const Copy& thread, bool is_running);

 private:
  struct Chunk {
    const Copy* copy;
    Address first_frame, top;
  };

  struct Linked {
    std::vector<LiveFrame> frames;
    Address returned = 0;  // as in StackRepair::repair
    // If a generator had stopped by the time that it was read, `frames` ends outside it, and these
    // are the frames that were inside it.
    std::optional<std::vector<LiveFrame>> inside_lost_generator;
  };

  Address copy_chunks(const Copy& thread);
  const Chunk* chunk_of(Address address) const;
  std::optional<size_t> depth_of(Address address) const;
  std::optional<Link> read_link(Address address);
  Address frame_below(size_t depth);
  Linked follow_links(Address current);
  std::vector<LiveFrame> repaired(const Linked& linked, Address thread);
  std::optional<LiveFrame> coroutine_resumed_by(const std::vector<LiveFrame>& frames,
                                                Address thread);

  const Objects& objects_;
  CodeCache& codes_;
  FrameReader& reader_;
  std::vector<Chunk> chunks_;  // the newest first
  Copy current_copy_;          // of the current frame, if it is in no chunk, until it is first used
};

}  // namespace tickline::sampler
