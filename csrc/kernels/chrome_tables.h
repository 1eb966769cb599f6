// Sorts the events of a Chrome trace into columns.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/chrome_event.h"
#include "kernels/chrome_rules.h"
#include "kernels/columns.h"
#include "kernels/text_table.h"

namespace tickline::chrome {

// Times lie within this many nanoseconds of 0, so that any two can be subtracted.
inline constexpr int64_t kLatestTime = 4'000'000'000'000'000'000;
inline constexpr int32_t kAbsent = -1;

struct Skipped {
  int64_t no_phase = 0;
  int64_t bad_time = 0;
  int64_t bad_duration = 0;
  int64_t unopened = 0;  // an E with no B
  int64_t unclosed = 0;  // a B with no E; its row stays, with a duration of -1
  int64_t bad_counter = 0;
  int64_t bad_args = 0;
  int64_t other_phase = 0;  // no slice, instant, counter, arrow or metadata
};

// Every field is an id in `Tables::texts`, or kAbsent.
struct LabelKey {
  int32_t name, category;
  int32_t phase;   // only of the shapes that we do not model
  int32_t detail;  // a copy's direction or a counter's series
  int32_t shape;   // not an id
};

struct TrackKey {
  int32_t pid, tid, device, stream;
};

class Tables {
 public:
  // Without `keep_args`, only what an analysis reads is kept.
  Tables(std::vector<Rule> rules, bool keep_args);

  void add(const Event& event);
  void skip_non_event() { ++skipped.no_phase; }

  // Pairs each B with its E, in time order.
  void finish();

  std::array<EventColumns, 3> events;  // by `Table`
  TextTable texts, args;
  TextTable labels, tracks;  // each entry holds the bytes of a key
  Column<int32_t> label_rules;
  TextTable namings;  // each distinct metadata event, as JSON
  Skipped skipped;
  int64_t with_phase = 0;

 private:
  struct Row {
    EventColumns* table = nullptr;  // null if the event was dropped
    size_t index = 0;
  };

  struct Cell {
    Extra column;
    int64_t value;
  };

  // A B or an E.
  struct Edge {
    int64_t time, thread_time;
    Row row;
    int32_t pid, tid, args;
    bool opens;
  };

  void add_complete(const Event& event, int64_t time);
  void add_edge(const Event& event, int64_t time, bool opens);
  void add_counters(const Event& event, int64_t time);
  void add_foreign(const Event& event, int64_t time, Shape shape);
  void add_naming(const Event& event);
  void close(const Edge& begin, const Edge& end);

  // Fills the row's columns but for its arguments, whose id it leaves in `args_id`.
  Row add_row(const Event& event, Shape shape, int64_t time, int64_t duration, int32_t& args_id);
  Row add_row_with_args(const Event& event, Shape shape, int64_t time, int64_t duration);
  uint32_t fill_extras(const Event& event, uint32_t wanted, Row row);
  std::optional<Cell> cell_of(const Event& event, Arg arg);
  int32_t remaining_args(const Event& event, uint32_t moved);
  int32_t merged_args(int32_t earlier, int32_t later);

  LabelKey label_key(const Event& event, Shape shape);
  int32_t label_of(const LabelKey& key);
  int32_t track_of(const Event& event, bool on_device);
  int32_t text_id(const json::Value* value);
  int32_t identifier(const json::Value* value);
  const Rule& rule_of(int32_t label) const;

  std::vector<Rule> rules_;
  bool keep_args_;
  std::vector<Edge> edges_;
  TextTable foreign_ids_;
  std::string scratch_, members_;
};

}  // namespace tickline::chrome
