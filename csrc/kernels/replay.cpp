#include "kernels/replay.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <tuple>
#include <vector>

namespace tickline {
namespace {

constexpr int32_t kNothing = -1;

template <class T>
using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

// Nodes are settled in any order that respects their edges. Only the pools and contended work
// depend on the order of time, so their events wait in a heap until nothing else can be settled.
class Replayer {
 public:
  Replayer(const Graph& graph, const Jobs& jobs, const Demands& demands, const Schedule& schedule)
      : graph_(graph),
        jobs_(jobs),
        demands_(demands),
        schedule_(schedule),
        contention_(demands),
        first_out_(graph.recorded.size() + 2),
        out_(graph.source.size()),
        missing_(graph.recorded.size()),
        job_of_edge_(jobs.edge.empty() ? 0 : graph.source.size(), kNothing),
        job_ending_at_(jobs.edge.empty() ? 0 : graph.recorded.size(), kNothing),
        pools_(jobs.workers.size()) {
    for (int32_t source : graph.source) ++first_out_[source + 2];
    std::partial_sum(first_out_.begin(), first_out_.end(), first_out_.begin());
    for (int32_t edge = 0; edge < std::ssize(out_); ++edge) {
      out_[first_out_[graph.source[edge] + 1]++] = edge;
      ++missing_[graph.target[edge]];
    }
    for (int32_t job = 0; job < std::ssize(jobs.edge); ++job) {
      job_of_edge_[jobs.edge[job]] = job_ending_at_[jobs.end[job]] = job;
    }
    for (size_t pool = 0; pool < pools_.size(); ++pool) pools_[pool].idle = jobs.workers[pool];
    std::ranges::copy(graph.recorded, schedule.time.begin());
    std::ranges::fill(schedule.cause, kNothing);
    std::ranges::fill(schedule.edge, kNothing);
  }

  Column<int32_t> run() {
    for (int32_t node = 0; node < std::ssize(missing_); ++node) {
      if (missing_[node] == 0) settled_.push_back(node);
    }
    Column<int32_t> forced;
    size_t passed_on = 0;
    while (passed_on < missing_.size()) {
      if (!settled_.empty()) {
        pass_on();
        ++passed_on;
      } else if (is_work_done_next()) {
        end_work();
      } else if (!events_.empty()) {
        handle_event();
      } else {
        force_earliest();
        forced.push_back(settled_.back());
      }
    }
    return forced;
  }

 private:
  // At one time, jobs arrive and workers return before any job is started.
  enum class Happening { kWorkBegins, kJobReady, kJobEnded, kDispatch };

  struct Pool {
    int32_t idle;
    MinHeap<int32_t> waiting;
    int32_t last_ended = kNothing;  // the end node of the job that most recently freed a worker
  };

  void pass_on() {
    int32_t node = settled_.back();
    settled_.pop_back();
    int64_t now = schedule_.time[node];
    if (!job_ending_at_.empty() && job_ending_at_[node] != kNothing) {
      events_.emplace(now, Happening::kJobEnded, job_ending_at_[node]);
    }
    for (int32_t at = first_out_[node]; at < first_out_[node + 1]; ++at) {
      int32_t edge = out_[at];
      if (!job_of_edge_.empty() && job_of_edge_[edge] != kNothing) {
        events_.emplace(now, Happening::kJobReady, job_of_edge_[edge]);
      } else if (!demands_.profile.empty() && demands_.profile[edge] != kNothing) {
        events_.emplace(now, Happening::kWorkBegins, edge);
      } else {
        arrive(edge, node, now + graph_.cost[edge]);
      }
    }
  }

  bool is_work_done_next() {
    if (contention_.is_idle()) return false;
    if (events_.empty()) return true;
    int64_t next_event = std::get<0>(events_.top());
    return next_event > contention_.now() && contention_.next_end() <= next_event;
  }

  void end_work() {
    int32_t edge = contention_.end_next();
    arrive(edge, graph_.source[edge], contention_.now());
  }

  void arrive(int32_t edge, int32_t cause, int64_t time) {
    int32_t node = graph_.target[edge];
    if (missing_[node] == 0) return;  // it was forced
    int64_t latest = schedule_.time[node];
    bool is_first = schedule_.edge[node] == kNothing;
    if (is_first || time > latest || (time == latest && graph_.is_binding[edge])) {
      schedule_.time[node] = time;
      schedule_.cause[node] = cause;
      schedule_.edge[node] = edge;
    }
    if (--missing_[node] == 0) settled_.push_back(node);
  }

  void handle_event() {
    auto [now, happening, subject] = events_.top();
    events_.pop();
    if (happening == Happening::kWorkBegins) {
      contention_.advance_to(now);
      return contention_.begin(subject, graph_.cost[subject],
                               graph_.recorded[graph_.target[subject]]);
    }
    int32_t job = subject;
    Pool& pool = pools_[jobs_.pool[job]];
    if (happening == Happening::kDispatch) return dispatch(pool, now);
    if (happening == Happening::kJobReady) {
      pool.waiting.push(job);
    } else {
      ++pool.idle;
      pool.last_ended = jobs_.end[job];
    }
    events_.emplace(now, Happening::kDispatch, job);
  }

  void dispatch(Pool& pool, int64_t now) {
    if (pool.idle <= 0 || pool.waiting.empty()) return;
    int32_t edge = jobs_.edge[pool.waiting.top()], ready = graph_.source[edge];
    pool.waiting.pop();
    --pool.idle;
    arrive(edge, schedule_.time[ready] < now ? pool.last_ended : ready, now + graph_.cost[edge]);
  }

  // Lets one node of a cycle go ahead, as long after a settled source as it was in the recording.
  void force_earliest() {
    if (by_target_time_.empty()) {
      by_target_time_ = out_;
      auto time_of = [&](int32_t edge) { return graph_.recorded[graph_.target[edge]]; };
      std::ranges::stable_sort(by_target_time_, {}, time_of);
    }
    auto is_settled = [&](int32_t node) { return missing_[node] == 0; };
    while (is_settled(graph_.target[by_target_time_[first_unsettled_]])) ++first_unsettled_;
    auto unsettled = std::span(by_target_time_).subspan(first_unsettled_);
    auto found = std::ranges::find_if(unsettled, [&](int32_t edge) {
      return is_settled(graph_.source[edge]) && !is_settled(graph_.target[edge]);
    });
    int32_t node = graph_.target[found == unsettled.end() ? unsettled.front() : *found];
    if (found != unsettled.end()) {
      int32_t source = graph_.source[*found];
      int64_t time = schedule_.time[source] + graph_.recorded[node] - graph_.recorded[source];
      if (schedule_.edge[node] == kNothing || time > schedule_.time[node]) {
        schedule_.time[node] = time;
        schedule_.cause[node] = source;
        schedule_.edge[node] = *found;
      }
    }
    missing_[node] = 0;
    settled_.push_back(node);
  }

  const Graph& graph_;
  const Jobs& jobs_;
  const Demands& demands_;
  const Schedule& schedule_;
  Contention contention_;
  std::vector<int32_t> first_out_, out_;  // the edges, grouped by their source
  std::vector<int32_t> missing_;          // how many edges of each node have yet to arrive
  std::vector<int32_t> job_of_edge_, job_ending_at_;
  std::vector<Pool> pools_;
  std::vector<int32_t> settled_;  // nodes whose time is final, and whose edges have yet to leave
  MinHeap<std::tuple<int64_t, Happening, int32_t>> events_;
  std::vector<int32_t> by_target_time_;  // the edges; filled when the first cycle is met
  size_t first_unsettled_ = 0;
};

}  // namespace

Column<int32_t> replay(const Graph& graph, const Jobs& jobs, const Demands& demands,
                       const Schedule& schedule) {
  return Replayer(graph, jobs, demands, schedule).run();
}

void walk_back(std::span<const int32_t> cause, int32_t last, Column<int32_t>& path) {
  for (int32_t node = last; node != kNothing && path.size() < cause.size(); node = cause[node]) {
    path.push_back(node);
  }
}

}  // namespace tickline
