// Decodes the records of all the processes in a run into the columns of a trace.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/capture.h"
#include "capture/catalog.h"
#include "capture/sample_table.h"
#include "capture/timebase.h"
#include "capture/track_table.h"
#include "kernels/event_columns.h"
#include "kernels/text_table.h"

namespace tickline {

struct Slice {
  EventColumns spans, marks, overlays;
  TextTable args;
};

struct DecodeCounts {
  uint64_t unmatched_ends = 0;
  uint64_t damaged_records = 0;
  uint64_t vanished_blocks = 0;  // listed, but overwritten before they were read
  uint64_t abandoned_spans = 0;  // their ends were in lost blocks, and their duration is -1
  uint64_t unnamed_events = 0;   // the catalog had no room for their names
};

// The input may be damaged, so every id, size and index in it is checked.
class Decoder {
 public:
  Decoder(std::vector<std::shared_ptr<const Capture>> captures, Timebase timebase, bool keep_args);

  // A decoder is used in one of two ways. Either decode everything at once:
  Slice decode_all();

  // Or call index() once, and then between() for any windows of time. Memory then grows with the
  // window and not with the capture. index() returns only the marks of steps and the spans that
  // never ended.
  Slice index(size_t events_per_window);
  // The times at which to cut, so that each window has about that many events.
  const std::vector<int64_t>& cuts() const { return cuts_; }
  // Every event of the chosen captures that overlaps the window, with its true start and end.
  // Allocations have no arguments.
  Slice between(int64_t start, int64_t end, const std::vector<bool>& is_chosen);

  // The rest is known after decode_all() or index().
  // A label is one byte for its kind, followed by its name.
  const TextTable& labels() const { return labels_; }
  const std::vector<TrackInfo>& tracks() const { return tracks_.all(); }
  const DecodeCounts& counts() const { return counts_; }
  const SampleTable& samples() const { return samples_; }
  // The labels of functions that may have run while the call hook was off.
  const std::set<int32_t>& estimated_labels() const { return estimated_labels_; }
  // The files that hold the user's own functions, as the names of those functions spell them.
  const std::set<std::string>& own_files() const { return own_files_; }
  // The names of the traced functions that are coroutines.
  const std::set<std::string>& coroutines() const { return coroutines_; }

 private:
  static constexpr int64_t kNone = -1;

  struct OpenSpan {
    size_t row;
    NameId name;
    int32_t label;
    int64_t start;
    int64_t thread_time;
    int64_t id;
    bool is_stand_in = false;
    int32_t first_piece = kNone;  // while indexing: where it began, once that piece is done
    uint32_t first_row = 0;
  };

  struct OpenTrack {
    int32_t index = kNone;  // in tracks_, once it has an event
    int64_t latest_thread_time = kNone;
    std::string name;
    std::vector<OpenSpan> spans;
  };

  // A sample, as stand_ins.cpp uses it.
  struct Sighting {
    int64_t time;
    int32_t stack, task;
    bool has_switched;
  };
  static constexpr int32_t kThreadGone = -2;  // in place of a stack

  struct StandIns {
    bool are_wanted = false;
    uint32_t tid = 0;
    std::span<const Sighting> sightings;  // the thread's that are still to come
    int64_t due = INT64_MAX;              // when stand_in_until() next has work
    size_t changes_seen = 0;              // of the catalog's hook_changes
    bool is_hook_on = true, is_gone = false;
    bool has_ended_span = false;  // an exact one, since the previous sighting
    bool is_unseen = false;       // so that its next stand-ins cannot be dated back
    int32_t task = -1;
    int64_t seen_at = 0;  // the time of the previous sighting
    int64_t free_at =
        0;  // when the exact spans that were open then, and have ended since, had all ended
  };

  // What is known of a capture apart from its logs.
  struct Process {
    explicit Process(const Capture& capture) : catalog(capture) {}

    Catalog catalog;
    int64_t end_time = 0;  // where spans that never end are clipped
    std::vector<int32_t> label_by_name;
    std::unordered_map<int64_t, Ticks> ends_elsewhere;
    std::map<uint32_t, std::vector<Sighting>> sightings;  // by tid
    // A tid may be reused, so a thread's sightings begin where the earlier threads' ended.
    std::map<uint32_t, size_t> sightings_used;                      // by tid
    std::map<std::pair<size_t, uint32_t>, size_t> first_sightings;  // by block and thread
  };

  // How a span ended that was still open at the end of the piece in which it began.
  struct Ending {
    uint32_t row;
    int64_t duration, thread_time = kNone;
    bool is_clipped = false;
  };

  // A piece is a block, or else a capture's threads that have only samples. This is what it takes
  // to decode the events that begin in it again, without reading any other piece.
  struct Piece {
    size_t capture, block;
    BlockHeader previous;
    TrackTable::Thread thread;
    std::map<TrackId, OpenTrack> open;  // only the tracks on which stand-ins depend
    Catalog::Skip skip;
    StandIns stand_ins;
    int64_t now, thread_time;
    bool lost_beginning;

    int64_t first_start = INT64_MAX, last_end = INT64_MIN;
    std::vector<Ending> endings;
    bool has_vanished = false;
  };

  bool is_done() const { return capture_ == captures_.size(); }
  void decode_piece();
  void next_piece();
  void begin_capture();
  void select_capture(size_t index);
  void end_capture();
  void prescan();
  void decode_block();
  void count_unnamed(size_t first_span);
  void decode_thread(const LongRecord& record, bool is_first_in_block);
  void begin_thread(uint32_t thread, uint32_t tid);
  void end_thread();
  void abandon(const OpenSpan& span);
  void abandon_open_spans();

  size_t decode_nested(std::span<const Word> words);
  void decode_short(const Word* slot, Word head);
  void set_operator_details(size_t row, Word details);
  void decode_long(const LongRecord& record, Ticks ticks);
  void decode_begin(const LongRecord& record, int32_t label, int64_t time);
  void decode_mark(const LongRecord& record, int32_t label, int64_t time);
  void decode_whole_span(const LongRecord& record, int32_t label);
  void decode_finished(const LongRecord& record, int32_t label, Ticks ticks);
  size_t open(NameId name, int32_t label, int64_t time, int64_t id);
  template <class Matches>
  bool close(int64_t time, Matches matches);
  void finish(const OpenSpan& span, int64_t time, int64_t thread_time);
  void switch_track(TrackId track);
  void set_args(EventColumns& table, size_t row, std::string_view text);

  // These are in windows.cpp.
  Piece checkpoint() const;
  void restore(const Piece& piece);
  std::vector<OpenSpan> begin_piece();
  void note_endings(std::span<const OpenSpan> carried, Slice& notable);

  // These are in stand_ins.cpp.
  void plan_stand_ins(std::span<const SampleRow> rows);
  void begin_stand_ins(uint32_t tid, size_t first_sighting);
  void stand_in_until(int64_t time);
  int64_t next_hook_change() const;
  void change_hook();
  void follow(const Sighting& sighting);
  void show(OpenTrack& track, std::span<const int32_t> labels, int64_t since);
  void end_stand_ins(OpenTrack& track, size_t first, int64_t time);
  std::array<std::vector<int32_t>, 2> functions_in(const Sighting& sighting);
  size_t finish_stand_ins();
  void stand_in_for_other_threads();
  static TrackId id_of_task(int32_t task) { return kLastTrack + 1 + task; }

  int64_t nanoseconds(Ticks ticks) const { return timebase_.nanoseconds(ticks); }
  int64_t advance_to(Ticks ticks);
  int32_t label_of(NameId name);
  int32_t label_slow(NameId name);
  Kind kind_of(int32_t label) const { return static_cast<Kind>(labels_[label][0]); }
  int32_t current_track();
  const Capture& capture() const { return *captures_[capture_]; }

  const std::vector<std::shared_ptr<const Capture>> captures_;
  const Timebase timebase_;
  bool keep_args_;
  TextTable labels_;
  TrackTable tracks_;
  DecodeCounts counts_;
  Slice slice_;
  std::vector<Word> buffer_;
  SampleTable samples_;
  std::set<int32_t> estimated_labels_;
  std::map<std::pair<int32_t, bool>, int32_t>
      stand_in_labels_;  // by frame, and whether as an import

  std::set<std::string> own_files_, coroutines_;
  std::vector<int32_t> placeholder_labels_;
  std::vector<std::unique_ptr<Process>> processes_;  // by capture
  std::vector<Piece> pieces_;
  std::vector<int64_t> cuts_;
  size_t events_per_window_ = 0;
  bool is_indexed_ = false;

  // The state of the current capture.
  size_t capture_ = 0, block_ = 0;
  Process* process_ = nullptr;
  Ticks cutoff_ = 0;
  std::unordered_map<NameId, int32_t> args_by_name_;  // in the current slice

  // The state of the current thread.
  BlockHeader header_{};
  std::map<TrackId, OpenTrack> open_;
  TrackId track_id_ = 0;
  OpenTrack* track_ = nullptr;
  Ticks base_ = 0;
  Catalog::Skip skip_;
  int64_t now_ = 0;
  StandIns stand_ins_;
  int64_t thread_time_ = kNone;
  bool lost_beginning_ = false;  // earlier blocks are gone, so unmatched ends are expected
};

}  // namespace tickline
