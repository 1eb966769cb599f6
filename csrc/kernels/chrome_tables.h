// Sorts the events of a Chrome trace into columns.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kernels/chrome_event.h"
#include "kernels/chrome_rules.h"
#include "kernels/event_columns.h"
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
  int64_t other_phase = 0;  // not a slice, instant, counter, flow or metadata event
};

// Every field is an id in `Tables::texts`, or kAbsent.
struct LabelKey {
  int32_t name, category;
  int32_t phase;   // set only for events that no analysis reads
  int32_t detail;  // a copy's direction or a counter's series
  int32_t shape;   // a `Shape`, unlike the other fields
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

  // Pairs each B with its E, in time order. An E closes the latest open B of its name or, if there
  // is none, the latest of any name.
  void finish();

  std::array<EventColumns, 3> events;  // by `Table`
  TextTable texts, args;
  TextTable labels, tracks;  // each entry holds the bytes of a key
  Column<int32_t> label_rules;
  TextTable metadata_events;  // each distinct metadata event, as JSON
  Skipped skipped;
  int64_t with_phase = 0;
  bool ends_with_empty_entry = false;  // the last object had no member of an event

 private:
  struct Row {
    EventColumns* table = nullptr;  // null if the event was dropped
    size_t index = 0;
  };

  struct Cell {
    Extra column;
    int64_t value;
  };

  // An event with phase B (begin) or E (end), kept until finish() pairs them.
  struct BeginOrEnd {
    int64_t time, thread_time;
    Row row;
    int32_t pid, tid, args;
    int32_t name;  // kAbsent if it has none, or an empty one
    bool opens;
  };

  void add_complete(const Event& event, int64_t time);
  void add_begin_or_end(const Event& event, int64_t time, bool opens);
  void add_counters(const Event& event, int64_t time);
  void add_uninterpreted(const Event& event, int64_t time, Shape shape);
  void add_metadata(const Event& event);
  void close(const BeginOrEnd& begin, const BeginOrEnd& end);

  // Adds a row and fills every column except the arguments, whose id is returned in `args_id`.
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
  std::vector<BeginOrEnd> begins_and_ends_;
  TextTable text_ids_;
  std::string scratch_, members_;
};

}  // namespace tickline::chrome
