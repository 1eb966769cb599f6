#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "kernels/event_columns.h"

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", claim);
  std::abort();
}

// Checks the invariants that the analyses rely on, whichever reader filled the table.
inline void require_valid(const tickline::EventColumns& events, size_t labels, size_t tracks,
                          int64_t latest_time) {
  for (size_t row = 0; row < events.size(); ++row) {
    require(static_cast<size_t>(events.label[row]) < labels, "labels exist");
    require(static_cast<size_t>(events.track[row]) < tracks, "tracks exist");
    require(events.duration[row] >= -1, "no span runs backwards");
    require(events.start[row] + events.duration[row] <= latest_time, "times are in range");
  }
  for (const tickline::SparseColumn& column : events.extras) {
    std::vector<bool> seen(events.size());
    for (size_t at = 0; at < column.rows.size(); ++at) {
      require(!seen.at(column.rows[at]), "a row has one value in a column");
      seen[column.rows[at]] = true;
    }
  }
}
