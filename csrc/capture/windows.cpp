// The part of the decoder that reads a large capture one window of time after another.
//
// A block does not say which times it covers: a span may end hours after it began, and a device's
// work is written long after it ran. So a first pass decodes every block, discards its events, and
// keeps only what it takes to decode the block again.
#include <algorithm>
#include <array>
#include <utility>

#include "capture/decoder.h"

namespace tickline {
namespace {

constexpr int64_t kStillOpen = -2;  // in place of a duration
// The cuts are chosen from this many start times for each window.
constexpr size_t kStartsPerWindow = 256;

std::array<EventColumns*, 3> tables_of(Slice& slice) {
  return {&slice.spans, &slice.marks, &slice.overlays};
}

template <class Visit>
void for_each_value(const EventColumns& table, Extra extra, Visit visit) {
  const SparseColumn& column = table.extras[static_cast<size_t>(extra)];
  for (size_t at = 0; at < column.rows.size(); ++at) {
    visit(static_cast<size_t>(column.rows[at]), column.values[at]);
  }
}

template <class T>
T* room_for(Column<T>& column, size_t count) {
  if (column.room() < count) column.reserve(std::max(column.size() + count, 4 * column.size()));
  return column.data() + column.size();
}

// Copies the events from `first_row` on that overlap the window.
void append_overlapping(const EventColumns& from, size_t first_row, int64_t start, int64_t end,
                        std::vector<int32_t>& new_rows, EventColumns& to) {
  const size_t size = from.size(), before = to.size();
  int64_t *starts = room_for(to.start, size), *durations = room_for(to.duration, size);
  int32_t *labels = room_for(to.label, size), *tracks = room_for(to.track, size);
  new_rows.assign(size, -1);
  int32_t added = 0;
  for (size_t row = first_row; row < size; ++row) {
    int64_t begins = from.start[row], duration = from.duration[row];
    if (duration < 0 || begins >= end || (begins < start && begins + duration <= start)) continue;
    starts[added] = begins;
    durations[added] = duration;
    labels[added] = from.label[row];
    tracks[added] = from.track[row];
    new_rows[row] = added++;
  }
  to.extend_unsafe(added);
  for (size_t key = 0; key < from.extras.size(); ++key) {
    const SparseColumn& given = from.extras[key];
    SparseColumn& column = to.extras[key];
    int64_t* rows = room_for(column.rows, given.rows.size());
    int64_t* values = room_for(column.values, given.rows.size());
    size_t kept = 0;
    for (size_t at = 0; at < given.rows.size(); ++at) {
      int32_t row = new_rows[given.rows[at]];
      rows[kept] = static_cast<int64_t>(before) + row;
      values[kept] = given.values[at];
      kept += row >= 0;
    }
    column.rows.extend_unsafe(kept);
    column.values.extend_unsafe(kept);
  }
}

}  // namespace

Slice Decoder::index(size_t events_per_window) {
  const bool keep_args = std::exchange(keep_args_, false);
  const size_t stride = std::max<size_t>(events_per_window / kStartsPerWindow, 1);
  Slice notable;
  std::vector<int64_t> starts;
  for (size_t until_noted = 1; !is_done(); next_piece()) {
    if (!process_) begin_capture();
    std::erase_if(open_, [](const auto& entry) {
      return entry.first != 0 && entry.second.index != kNone && entry.second.spans.empty();
    });
    Piece& piece = pieces_.emplace_back(checkpoint());
    std::vector<OpenSpan> carried = begin_piece();
    uint64_t vanished = counts_.vanished_blocks;
    decode_piece();
    piece.has_vanished = counts_.vanished_blocks > vanished;
    note_endings(carried, notable);
    count_unnamed(carried.size());
    for (const EventColumns* table : tables_of(slice_)) {
      size_t first = table == &slice_.spans ? carried.size() : 0;
      int64_t first_start = piece.first_start, last_end = piece.last_end;
      for (size_t row = first; row < table->size(); ++row) {
        first_start = std::min(first_start, table->start[row]);
        last_end = std::max(last_end, table->start[row] + table->duration[row]);
      }
      piece.first_start = first_start;
      piece.last_end = last_end;
      size_t row = first + until_noted - 1;
      for (; row < table->size(); row += stride) starts.push_back(table->start[row]);
      until_noted = row - table->size() + 1;
    }
    const EventColumns& marks = slice_.marks;
    for (size_t row = 0; row < marks.size(); ++row) {
      if (kind_of(marks.label[row]) != Kind::kStep) continue;
      notable.marks.add(marks.start[row], 0, marks.label[row], marks.track[row]);
    }
  }
  std::ranges::sort(starts);
  size_t each = std::max<size_t>(events_per_window / stride, 1);
  for (size_t at = each; at < starts.size(); at += each) {
    if (starts[at] > (cuts_.empty() ? starts[0] : cuts_.back())) cuts_.push_back(starts[at]);
  }
  keep_args_ = keep_args;
  is_indexed_ = true;
  events_per_window_ = events_per_window;
  tracks_.keep_names();
  return notable;
}

Slice Decoder::between(int64_t start, int64_t end, const std::vector<bool>& is_chosen) {
  Slice window;
  // Reserving uses only address space until the rows are written.
  window.spans.reserve(events_per_window_ + events_per_window_ / 2);
  std::vector<int32_t> new_rows;
  slice_.args = {};
  for (Piece& piece : pieces_) {
    bool overlaps = piece.first_start < end && piece.last_end >= start;
    if (!overlaps || !is_chosen.at(piece.capture)) continue;
    restore(piece);
    size_t first_row = begin_piece().size();
    DecodeCounts before = counts_;
    decode_piece();
    // A recording that is still going on may have overwritten the block since it was indexed.
    bool has_vanished = std::exchange(counts_, before).vanished_blocks > before.vanished_blocks;
    if (has_vanished && !std::exchange(piece.has_vanished, true)) ++counts_.vanished_blocks;
    for (const Ending& ending : piece.endings) {
      size_t row = first_row + ending.row;
      if (row >= slice_.spans.size()) continue;
      slice_.spans.duration[row] = ending.duration;
      if (ending.is_clipped) slice_.spans.set(Extra::kClipped, row, 1);
      if (ending.thread_time != kNone) {
        slice_.spans.set(Extra::kThreadTime, row, ending.thread_time);
      }
    }
    append_overlapping(slice_.spans, first_row, start, end, new_rows, window.spans);
    append_overlapping(slice_.marks, 0, start, end, new_rows, window.marks);
    append_overlapping(slice_.overlays, 0, start, end, new_rows, window.overlays);
  }
  window.args = std::move(slice_.args);
  return window;
}

// An end closes the latest span of its name, so the spans that begin in a piece do not depend on
// those that were already open. Stand-ins do, because they must nest with them.
Decoder::Piece Decoder::checkpoint() const {
  Piece piece{capture_, block_,     header_, tracks_.current(), {},
              skip_,    stand_ins_, now_,    thread_time_,      lost_beginning_};
  for (TrackId id : {TrackId{0}, stand_ins_.task < 0 ? 0 : id_of_task(stand_ins_.task)}) {
    if (auto track = open_.find(id); track != open_.end()) piece.open.insert(*track);
  }
  return piece;
}

void Decoder::restore(const Piece& piece) {
  select_capture(piece.capture);
  block_ = piece.block;
  header_ = piece.previous;
  tracks_.current() = piece.thread;
  open_ = piece.open;
  skip_ = piece.skip;
  stand_ins_ = piece.stand_ins;
  now_ = piece.now;
  thread_time_ = piece.thread_time;
  lost_beginning_ = piece.lost_beginning;
}

// Empties the tables, and gives their first rows to the spans that are open. Returns those spans.
std::vector<Decoder::OpenSpan> Decoder::begin_piece() {
  for (EventColumns* table : tables_of(slice_)) table->clear();
  if (block_ < capture().blocks().size()) {
    slice_.spans.reserve(capture().blocks()[block_].header.bytes / (2 * sizeof(Word)));
  }
  std::vector<OpenSpan> carried;
  for (auto& [id, track] : open_) {
    for (OpenSpan& span : track.spans) {
      span.row = slice_.spans.add(span.start, kStillOpen, span.label, track.index);
      carried.push_back(span);
    }
  }
  return carried;
}

// Tells each earlier piece how those of its spans ended that did so in this one.
void Decoder::note_endings(std::span<const OpenSpan> carried, Slice& notable) {
  const EventColumns& spans = slice_.spans;
  std::vector<Ending> endings;
  for (const OpenSpan& span : carried)
    endings.push_back({span.first_row, spans.duration[span.row]});
  for_each_value(spans, Extra::kThreadTime, [&](size_t row, int64_t time) {
    if (row < endings.size()) endings[row].thread_time = time;
  });
  for_each_value(spans, Extra::kClipped, [&](size_t row, int64_t) {
    if (row < endings.size()) endings[row].is_clipped = true;
    size_t copy = notable.spans.add(spans.start[row], spans.duration[row], spans.label[row],
                                    spans.track[row]);
    notable.spans.set(Extra::kClipped, copy, 1);
  });
  for (const OpenSpan& span : carried) {
    const Ending& ending = endings[span.row];
    if (ending.duration == kStillOpen) continue;
    Piece& first = pieces_[span.first_piece];
    first.endings.push_back(ending);
    first.last_end = std::max(first.last_end, span.start + ending.duration);
  }
  for (auto& [id, track] : open_) {
    for (OpenSpan& span : track.spans) {
      if (span.first_piece != kNone) continue;
      span.first_piece = static_cast<int32_t>(pieces_.size() - 1);
      span.first_row = static_cast<uint32_t>(span.row - carried.size());
    }
  }
}

}  // namespace tickline
