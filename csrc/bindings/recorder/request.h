// One request of a server, from its arrival until its response has been sent.
#pragma once

#include <Python.h>

#include <atomic>
#include <string_view>

#include "core/thread_log.h"

namespace tickline::bindings {

// A strand is a task or a piece of pool work. A request's own task or thread is strand 0.
struct Strand {
  uint32_t number = 0, parent = 0;
};

// The name of a turn after which its strand is finished.
inline constexpr std::string_view kLastTurn = "task finishes";
// The name of the one turn of a WSGI request.
inline constexpr std::string_view kThreadTurn = "request on a thread";

// The status of a request whose application raised an exception before it had answered.
inline constexpr int kServerError = 500;

class Request {
 public:
  // With a lane of 0, the request lies on the track of whatever makes and finishes it.
  Request(ThreadLog& log, Ticks arrived, TrackId lane);

  // Returns null once the request has finished, or its recording has stopped.
  ThreadLog* log() const;

  TrackId lane() const { return lane_; }
  Strand branch_from(uint32_t parent) { return {++strands_, parent}; }

  // Records that the calling thread has worked on a strand from `start` until now. `same` is what
  // AwaitChain::read() returned, if the strand is now suspended.
  void record_turn(NameId name, Ticks start, Strand strand, size_t same = 0);

  // A status of 0 stands for none.
  void finish(std::string_view name, int status);

 private:
  const uint32_t recording_;
  const int64_t id_;
  const Ticks arrived_;
  const TrackId lane_;
  std::atomic<bool> is_open_{true};
  std::atomic<uint32_t> strands_{0}, turns_{0};
};

// A lane holds one request at a time.
TrackId take_lane();
void give_back_lane(TrackId lane);

}  // namespace tickline::bindings
