#include "bindings/recorder/request.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <vector>

#include "bindings/recorder/python_thread.h"
#include "core/platform.h"
#include "keep/slow_keeper.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

// The members of a JSON object whose values are numbers. Those that are 0 are left out.
class Numbers {
 public:
  Numbers& add(std::string_view key, uint64_t value) {
    if (value == 0) return *this;
    if (end_ != text_) *end_++ = ',';
    end_ = std::to_chars(std::ranges::copy(key, end_).out, std::end(text_), value).ptr;
    return *this;
  }

  operator std::string_view() const { return {text_, end_}; }

 private:
  char text_[128];
  char* end_ = text_;
};

// Runs `write` on a lane, without the cost of asking which task is running.
template <class Write>
void on_lane(TrackId lane, Write write) {
  ThreadLog* log = recorder::thread_log();
  // The first event of a thread is the one that finds its name.
  if (log && (!lane || python_state(*log).naming_attempts == 0)) log = python_log();
  if (!log) return;
  TrackId before = log->track();
  if (lane) log->switch_to(lane);
  write(*log);
  log->switch_to(before);
}

NameId unfinished_name(ThreadLog& log) {
  static constinit NameSite site = 0;
  NameId name = log.cached_name(site);
  return name != kNoName ? name : log.cache_name_slow(site, Kind::kRequest, kUnfinishedRequest);
}

// A server that is started again may have the same pid, and save into the same folder.
std::atomic<int64_t> g_requests{static_cast<int64_t>(platform::random_id() & INT32_MAX)};

// Each thread has its own tracks, and so its own lanes.
struct Lanes {
  TrackId next = kFirstLane;
  std::vector<TrackId> free;  // a heap, with the lowest on top
};

thread_local Lanes t_lanes;

}  // namespace

Request::Request(ThreadLog& log, Ticks arrived, TrackId lane)
    : recording_(log.recording_id()),
      id_(g_requests++ & INT32_MAX),
      arrived_(arrived),
      lane_(lane) {
  on_lane(lane, [&](ThreadLog& own) { own.begin_since(unfinished_name(own), arrived); });
}

ThreadLog* Request::log() const {
  ThreadLog* log = is_open_.load(std::memory_order_relaxed) ? recorder::thread_log() : nullptr;
  return log && log->recording_id() == recording_ ? log : nullptr;
}

void Request::record_turn(NameId name, Ticks start, Strand strand, size_t same) {
  ThreadLog* own = name == kNoName ? nullptr : log();
  if (!own) return;
  ++turns_;
  Numbers arguments;
  arguments.add("\"strand\":", strand.number).add("\"parent\":", strand.parent);
  own->put(Op::kTurn, name, {static_cast<int64_t>(start), id_}, arguments.add("\"same\":", same));
}

void Request::finish(std::string_view name, int status) {
  if (!log() || !is_open_.exchange(false)) return;
  on_lane(lane_, [&](ThreadLog& own) {
    NameId route = own.name(Kind::kRequest, name);
    // With their number, a reader can tell whether some of its turns have been overwritten.
    Numbers arguments;
    arguments.add("\"status\":", std::max(status, 0)).add("\"turns\":", turns_);
    own.put(Tag::kEnd, unfinished_name(own));
    own.put(Op::kRequest, route, {static_cast<int64_t>(arrived_), id_}, arguments);
  });
  slow_keeper::note_request(arrived_, clock::now());
}

TrackId take_lane() {
  std::vector<TrackId>& free = t_lanes.free;
  if (free.empty()) return t_lanes.next++;
  std::ranges::pop_heap(free, std::greater());
  TrackId lane = free.back();
  free.pop_back();
  return lane;
}

void give_back_lane(TrackId lane) {
  t_lanes.free.push_back(lane);
  std::ranges::push_heap(t_lanes.free, std::greater());
}

void bind_request(py::module_& module) {
  py::class_<Request, std::shared_ptr<Request>>(module, "Request")
      .def("branch", [](Request& self) { return self.branch_from(0).number; })
      .def("record_turn",
           [](Request& self, std::string_view name, Ticks start, uint32_t strand, uint32_t parent) {
             if (ThreadLog* log = self.log()) {
               self.record_turn(log->name(Kind::kTurn, name), start, {strand, parent});
             }
           });
  module.def("record_finished", [](int kind, py::str name, Ticks start, std::string_view json) {
    Utf8 text(name.ptr());
    if (ThreadLog* log = python_log(); log && !log->recording().paused()) {
      NameId id = log->name(static_cast<Kind>(kind), text);
      log->put(Op::kFinished, id, {static_cast<int64_t>(start)}, json);
    }
  });
}

}  // namespace tickline::bindings
