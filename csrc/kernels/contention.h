// Shares cores, GILs and locks among the work that is in progress during a replay.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tickline {

// An edge's cost is the time that its work takes alone. A profile says what such work uses: kNeeds
// resources, each with the amount that it uses on average. The last of them is a lock.
struct Demands {
  static constexpr size_t kNeeds = 3;

  std::span<const int32_t> profile;   // of each edge, or -1; empty if nothing is contended
  std::span<const int32_t> resource;  // kNeeds for each profile
  std::span<const double> amount;     // likewise
  std::span<const double> capacity;   // of each resource
};

// Cores and GILs change hands every few milliseconds. So where one is short, every use of it is
// delayed by the same factor, which is the smallest one at which it suffices. A lock is kept until
// its holder is done, so it goes to the work that came first in the recording.
class Contention {
 public:
  explicit Contention(const Demands& demands);

  bool is_idle() const { return work_.empty(); }
  int64_t now() const { return now_; }

  // Time must have been advanced to when the work begins.
  void begin(int32_t edge, int64_t cost, int64_t recorded_end);

  // When the first of the work in progress will be done. There must be some.
  int64_t next_end();

  // `time` must not be later than next_end().
  void advance_to(int64_t time);

  // Advances to next_end(), and returns the edge whose work is done then.
  int32_t end_next();

 private:
  struct Work {
    int32_t edge;
    size_t needs;  // where its profile begins
    int64_t recorded_end;
    double left, slowdown;
  };

  void share_out();
  double adjust_delay(int32_t resource);

  const Demands& demands_;
  std::vector<Work> work_;       // by recorded_end
  std::vector<double> spare_;    // of each lock
  std::vector<double> delay_;    // of each resource, for each unit of time that it is used
  std::vector<int32_t> users_;   // how much of the work in progress needs each resource
  std::vector<int32_t> in_use_;  // the resources that have users
  size_t first_done_ = 0;
  bool is_shared_out_ = true;
  int64_t now_ = INT64_MIN;
};

}  // namespace tickline
