// The tables of events that the decoder and the Chrome scanner fill, and that become a trace.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "kernels/column.h"

namespace tickline {

// The sparse columns. Python's copy of this enum says what each one means, and tests/bindings
// checks that the two agree.
enum class Extra : uint8_t {
  kArgs,
  kCorrelation,
  kBytes,
  kQueue,
  kThreadTime,
  kValue,
  kClipped,
  kAsync,
  kDevice,
  kSequence,
  kExternalId,
  kAddress,
  kTotalAllocated,
  kEventIndex,
  kResumed,
  kCount,
};

// The category of the label that a value in Extra::kQueue refers to.
inline constexpr std::string_view kEnqueueCategory = "queue_enqueue";

struct SparseColumn {
  Column<int64_t> rows;
  Column<int64_t> values;  // for Extra::kValue, the bits of a double
};

struct EventColumns {
  Column<int64_t> start, duration;
  Column<int32_t> label, track;
  std::array<SparseColumn, static_cast<size_t>(Extra::kCount)> extras;

  size_t size() const { return start.size(); }

  void reserve(size_t rows) {
    start.reserve(rows);
    duration.reserve(rows);
    label.reserve(rows);
    track.reserve(rows);
  }

  // Keeps the memory, for the next rows.
  void clear() {
    start.truncate(0);
    duration.truncate(0);
    label.truncate(0);
    track.truncate(0);
    for (SparseColumn& column : extras) {
      column.rows.truncate(0);
      column.values.truncate(0);
    }
  }

  // The four columns always grow together.
  size_t room() const { return start.room(); }

  void extend_unsafe(size_t rows) {
    start.extend_unsafe(rows);
    duration.extend_unsafe(rows);
    label.extend_unsafe(rows);
    track.extend_unsafe(rows);
  }

  // Returns the new row.
  size_t add(int64_t event_start, int64_t event_duration, int32_t event_label,
             int32_t event_track) {
    start.push_back(event_start);
    duration.push_back(event_duration);
    label.push_back(event_label);
    track.push_back(event_track);
    return size() - 1;
  }

  // Rows may be set in any order, but each at most once per column.
  void set(Extra extra, size_t row, int64_t value) {
    SparseColumn& column = extras[static_cast<size_t>(extra)];
    column.rows.push_back(static_cast<int64_t>(row));
    column.values.push_back(value);
  }
};

}  // namespace tickline
