// Replays a graph of dependencies, and walks back along its critical path.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/column.h"
#include "kernels/contention.h"

namespace tickline {

// A node happens when the last of its edges arrives, `cost` after that edge's source. No edge leads
// back in recorded time. Of edges that arrive together, one that `is_binding` is the cause.
struct Graph {
  std::span<const int64_t> recorded;  // the time of each node
  std::span<const int32_t> source, target;
  std::span<const int64_t> cost;
  std::span<const bool> is_binding;
};

// Work that also needs a free worker. A job's edge is held back until its pool has one, and the
// worker is free again at the job's `end` node. Of the jobs that wait, the one listed first starts.
struct Jobs {
  std::span<const int32_t> edge, end, pool;
  std::span<const int32_t> workers;  // of each pool
};

// For each node: when it happens, the node that it last waited for, and the edge that it came by.
// A node with no edge keeps its recorded time, and has -1 for both.
struct Schedule {
  std::span<int64_t> time;
  std::span<int32_t> cause, edge;
};

// Returns the nodes that had to go ahead without all their edges, because those formed a cycle.
Column<int32_t> replay(const Graph& graph, const Jobs& jobs, const Demands& demands,
                       const Schedule& schedule);

// Lists `last`, its cause, the cause of that, and so on.
void walk_back(std::span<const int32_t> cause, int32_t last, Column<int32_t>& path);

}  // namespace tickline
