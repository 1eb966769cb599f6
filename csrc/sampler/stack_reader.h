// Turns a thread's frames into what a sample says: lines, what they call, and the running task.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sampler/frame_walker.h"
#include "sampler/loop_counter.h"

namespace tickline::sampler {

struct Frame {
  Code* code;
  int32_t line;
  std::string called;  // as in StoredFrame
};

struct Stack {
  std::vector<Frame> frames;  // outermost first
  std::string task;
  std::optional<LoopPosition> loop;
};

class StackReader {
 public:
  StackReader(const RemoteMemory& memory, const Subject& subject)
      : objects_(memory, subject.layout),
        codes_(objects_, subject),
        reader_(objects_, codes_),
        walker_(objects_, codes_, reader_) {}

  // `thread` is a fresh copy of a thread state, and `current_tasks` is as in Subject::Live. Returns
  // nothing if the thread runs no Python but tickline's. The result's pointers are valid until the
  // next call.
  std::optional<Stack> read(const Copy& thread, bool is_running, Address current_tasks,
                            Address followed_loop);

 private:
  std::string called_by(const LiveFrame& frame, const LiveFrame* next) const;
  std::string task_of(const LiveFrame& coroutine, const Copy& thread, Address current_tasks) const;

  const Objects objects_;
  CodeCache codes_;
  FrameReader reader_;
  FrameWalker walker_;
};

}  // namespace tickline::sampler
