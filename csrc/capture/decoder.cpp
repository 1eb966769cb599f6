#include "capture/decoder.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/json_text.h"

namespace tickline {
namespace {

bool is_overlay(Kind kind) { return kind >= Kind::kOverlay && kind <= Kind::kAwait; }

bool is_known(Kind kind) {
  return kind <= Kind::kClientCall || (kind >= Kind::kKernel && kind <= Kind::kMemset) ||
         is_overlay(kind) || (kind >= Kind::kInstant && kind <= Kind::kAllocation) ||
         kind == Kind::kWait;
}

bool is_from_call_hook(Kind kind) {
  return kind == Kind::kCall || kind == Kind::kGc || kind == Kind::kImport;
}

bool is_short_begin(Word head) {
  Tag tag = tag_of(head);
  return tag == Tag::kBegin || tag == Tag::kBeginOperator || tag == Tag::kResume;
}

// The arguments of a CUDA wait hold the correlation id of the call that recorded the awaited event.
// This adds `shift` to that id, as is done to every other correlation id of the process.
std::string with_awaited_call_shifted(std::string_view arguments, int64_t shift) {
  constexpr std::string_view kKey = "\"wait_on_cuda_event_record_corr_id\":";
  std::string text(arguments);
  size_t at = text.find(kKey);
  if (at != text.npos) at = text.find_first_not_of(' ', at + kKey.size());
  if (at == text.npos) return text;
  uint32_t id = 0;
  auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), id);
  if (error == std::errc()) text.replace(at, end - &text[at], std::to_string(shift + id));
  return text;
}

size_t values_needed(Op op) {
  switch (op) {
    case Op::kDeviceWork:
      return 6;
    case Op::kHostWork:
      return 5;
    case Op::kAllocation:
    case Op::kPastAllocation:
      return 4;
    case Op::kBeginTask:
    case Op::kBeginById:
    case Op::kRequest:
    case Op::kTurn:
      return 2;
    case Op::kBase:
    case Op::kBegin:
    case Op::kResume:
    case Op::kMark:
      return 0;
    default:
      return 1;
  }
}

int64_t allocation_device(std::span<const int64_t> values) {
  bool on_host = (values[3] >> 8 & 0xFF) == 0;
  return on_host ? -1 : std::max<int64_t>(static_cast<int8_t>(values[3]), 0);
}

// Formats an allocation's arguments with Kineto's keys. Those that have their own columns are left
// out.
std::string allocation_args(std::span<const int64_t> values) {
  std::string text = allocation_device(values) < 0 ? "\"Device Id\":-1," : "";
  json::append_integer(text += "\"Device Type\":", values[3] >> 8 & 0xFF);
  json::append_integer(text += ",\"Total Reserved\":", values[3] >> 16);
  return text;
}

}  // namespace

Decoder::Decoder(std::vector<std::shared_ptr<const Capture>> captures, Timebase timebase,
                 bool keep_args)
    : captures_(std::move(captures)), timebase_(timebase), keep_args_(keep_args) {}

Slice Decoder::decode_all() {
  uint64_t bytes = 0;
  for (const auto& capture : captures_) bytes += capture->bytes();
  // A span takes at least two words, so this is an upper bound. Reserving it uses only address
  // space until the rows are written.
  slice_.spans.reserve(bytes / (2 * sizeof(Word)) + 1);
  while (!is_done()) {
    if (!process_) begin_capture();
    decode_piece();
    next_piece();
    if (!process_) processes_.back().reset();
  }
  count_unnamed(0);
  return std::move(slice_);
}

void Decoder::decode_piece() {
  const auto& blocks = capture().blocks();
  if (block_ == blocks.size()) return end_capture();
  decode_block();
  bool log_goes_on =
      block_ + 1 < blocks.size() && blocks[block_ + 1].header.thread == header_.thread;
  if (!log_goes_on) end_thread();
}

void Decoder::next_piece() {
  if (block_++ < capture().blocks().size()) return;
  ++capture_;
  process_ = nullptr;
}

void Decoder::begin_capture() {
  processes_.push_back(std::make_unique<Process>(capture()));
  const Catalog& catalog = processes_.back()->catalog;
  tracks_.add_capture(capture(), catalog);
  select_capture(capture_);
  process_->label_by_name.assign(kFirstName + catalog.names.size(), kNone);
  for (const Catalog::Name& name : catalog.names) {
    if (name.kind == Kind::kOwnFile) own_files_.insert(name.text);
    if (name.kind == Kind::kCoroutine) coroutines_.insert(name.text);
  }
  header_ = {};
  block_ = std::ranges::count(capture().blocks(), kCatalogThread,
                              [](const Capture::Entry& block) { return block.header.thread; });
  process_->end_time = nanoseconds(cutoff_);
  if (capture().is_cut_short() || capture().header().has_ends_elsewhere) prescan();
  std::map<uint32_t, Catalog::Skip> skips_by_tid;
  if (capture().samples() && !catalog.skips.empty()) {
    for (auto [tid, thread] : ThreadList(capture()).by_tid) {
      if (catalog.skips.contains(thread)) skips_by_tid[tid] = catalog.skips.at(thread);
    }
  }
  plan_stand_ins(samples_.add(capture_, capture(), timebase_, skips_by_tid));
}

void Decoder::select_capture(size_t index) {
  capture_ = index;
  process_ = processes_[index].get();
  cutoff_ = capture().cutoff();
  args_by_name_.clear();
  tracks_.select_capture(index);
}

void Decoder::end_capture() {
  stand_in_for_other_threads();
  // Any function may have been called while the hook was off, between two samples.
  for (int32_t label : process_->label_by_name) {
    bool is_call = label != kNone && kind_of(label) == Kind::kCall;
    if (is_call && process_->catalog.was_hook_off) estimated_labels_.insert(label);
  }
}

void Decoder::count_unnamed(size_t first_span) {
  const Column<int32_t>&spans = slice_.spans.label, &marks = slice_.marks.label;
  for (int32_t label : placeholder_labels_) {
    counts_.unnamed_events +=
        std::count(spans.data() + first_span, spans.data() + spans.size(), label);
    counts_.unnamed_events += std::count(marks.data(), marks.data() + marks.size(), label);
  }
}

// A first pass that finds the spans which end on another thread, and the time of the last record.
void Decoder::prescan() {
  Ticks last = 0;
  for (size_t at = block_; at < capture().blocks().size(); ++at) {
    Ticks base = 0;
    auto words = capture().read(at, buffer_).value_or(std::span<const Word>());
    for_each_record(words, [&](const Word* slot, Word head) {
      Tag tag = tag_of(head);
      if (tag == Tag::kTrack || tag == Tag::kThreadTime) return;
      Ticks ticks = tag == Tag::kLong ? slot[1] : base + offset_of(head);
      last = std::max(last, ticks);
      if (tag != Tag::kLong) return;
      if (op_of(head) == Op::kBase) base = ticks;
      if (op_of(head) == Op::kEndElsewhere && value_count_of(head) && ticks <= cutoff_) {
        process_->ends_elsewhere[static_cast<int64_t>(slot[2])] = ticks;
      }
    });
  }
  if (capture().is_cut_short()) process_->end_time = nanoseconds(std::min(last, cutoff_));
}

void Decoder::decode_block() {
  BlockHeader header = capture().blocks()[block_].header;
  auto words = capture().read(block_, buffer_);
  if (!words) {
    ++counts_.vanished_blocks;
    return;
  }
  if (header.thread != header_.thread) {
    begin_thread(header.thread, header.tid);
    lost_beginning_ = header.sequence != 0;
  } else if (header.sequence != header_.sequence + 1) {
    abandon_open_spans();
    lost_beginning_ = true;
  }
  header_ = header;
  base_ = timebase_.origin;
  switch_track(0);

  for (std::span<const Word> rest = *words; !rest.empty();) {
    Word head = published(rest.data());
    if (head == 0) return;
    if (words_of(head) > rest.size()) {
      ++counts_.damaged_records;
      return;
    }
    if (size_t taken = is_short_begin(head) ? decode_nested(rest) : 0) {
      rest = rest.subspan(taken);
      continue;
    }
    if (is_thread_record(head)) {
      decode_thread(LongRecord::read(rest.data(), head), rest.size() == words->size());
    } else if (tag_of(head) == Tag::kLong) {
      decode_long(LongRecord::read(rest.data(), head), rest[1]);
    } else {
      decode_short(rest.data(), head);
    }
    rest = rest.subspan(words_of(head));
  }
}

// A kThread record either renames the current thread, or says that a new thread has taken over the
// log.
void Decoder::decode_thread(const LongRecord& record, bool is_first_in_block) {
  auto thread = static_cast<uint32_t>(record.values[0]);
  if (thread != tracks_.current().number) {
    begin_thread(thread, static_cast<uint32_t>(record.values[1]));
    lost_beginning_ &= is_first_in_block;
    switch_track(0);
  }
  tracks_.rename_current_thread(record.text);
}

void Decoder::begin_thread(uint32_t thread, uint32_t tid) {
  end_thread();
  tracks_.begin_thread(thread, tid);
  auto skip = process_->catalog.skips.find(thread);
  skip_ = skip == process_->catalog.skips.end() ? Catalog::Skip() : skip->second;
  if (process_->catalog.hook_changes.empty()) return;
  size_t used = process_->sightings_used[tid];
  begin_stand_ins(tid, process_->first_sightings.try_emplace({block_, thread}, used).first->second);
}

// A fast path for the common case: a run of short begin records with properly nested ends. It does
// what decode_short() would, but keeps its state in registers. Returns the number of words
// consumed.
size_t Decoder::decode_nested(std::span<const Word> words) {
  const int32_t track = track_->index;
  const Ticks base = base_, cutoff = cutoff_;
  if (track == kNone || thread_time_ != kNone || base < skip_.end || stand_ins_.are_wanted)
    return 0;
  const Timebase timebase = timebase_;
  const std::span<const int32_t> label_by_name = process_->label_by_name;
  EventColumns& spans = slice_.spans;
  int64_t *starts = spans.start.data(), *durations = spans.duration.data();
  int32_t *labels = spans.label.data(), *tracks = spans.track.data();
  const size_t last_row = spans.size() + spans.room();

  struct Begun {
    size_t row;
    NameId name;
  } begun[256];
  size_t at = 0, depth = 0, row = spans.size();
  for (int64_t now = now_; at + 1 < words.size(); ++at, now_ = now) {
    Word head = published(&words[at]);
    Ticks ticks = base + offset_of(head);
    NameId name = name_of(head);
    if (ticks > cutoff) break;
    now = std::max(now, timebase.nanoseconds(ticks));
    if (tag_of(head) == Tag::kEnd && depth > 0 && begun[depth - 1].name == name) {
      size_t ended = begun[--depth].row;
      durations[ended] = now - starts[ended];
      continue;
    }
    bool known = name < label_by_name.size() && label_by_name[name] != kNone;
    if (!is_short_begin(head) || !known || row == last_row || depth == std::size(begun)) break;
    if (tag_of(head) == Tag::kBeginOperator) set_operator_details(row, words[++at]);
    if (tag_of(head) == Tag::kResume) spans.set(Extra::kResumed, row, 1);
    starts[row] = now;
    labels[row] = label_by_name[name];
    tracks[row] = track;
    begun[depth++] = {row++, name};
  }
  spans.extend_unsafe(row - spans.size());
  for (auto [open, name] : std::span(begun, depth)) {
    track_->spans.push_back({open, name, labels[open], starts[open], kNone, kNone});
  }
  return at;
}

[[gnu::always_inline]] inline void Decoder::decode_short(const Word* slot, Word head) {
  Tag tag = tag_of(head);
  if (tag == Tag::kTrack) return switch_track(static_cast<TrackId>(value_of(head)));
  if (tag == Tag::kThreadTime) {
    thread_time_ = track_->latest_thread_time = static_cast<int64_t>(value_of(head));
    return;
  }
  Ticks ticks = base_ + offset_of(head);
  if (ticks > cutoff_) return;
  NameId name = name_of(head);
  if (tag == Tag::kEnd) {
    auto by_name = [&](const OpenSpan& span) { return span.name == name && span.id == kNone; };
    if (close(advance_to(ticks), by_name) || lost_beginning_) return;
    // Functions that were already running when the profile began always return without a begin.
    // That is expected, so it is not counted.
    int32_t label = name == kNoName ? kNone : label_of(name);
    if (label == kNone || !is_from_call_hook(kind_of(label))) ++counts_.unmatched_ends;
  } else if (int32_t label = label_of(name); label == kNone) {
    ++counts_.damaged_records;
  } else if (tag == Tag::kBegin) {
    open(name, label, advance_to(ticks), kNone);
  } else if (tag == Tag::kBeginOperator) {
    set_operator_details(open(name, label, advance_to(ticks), kNone), slot[1]);
  } else if (tag == Tag::kResume) {
    slice_.spans.set(Extra::kResumed, open(name, label, advance_to(ticks), kNone), 1);
  } else if (tag == Tag::kMark) {
    slice_.marks.add(advance_to(ticks), 0, label, current_track());
  } else {
    ++counts_.damaged_records;
  }
}

void Decoder::decode_long(const LongRecord& record, Ticks ticks) {
  if (record.op == Op::kBase) base_ = ticks;
  if (record.op == Op::kBase || record.op == Op::kEndElsewhere || ticks > cutoff_) return;
  bool ends_now = record.op >= Op::kFinished && record.op <= Op::kTurn;
  bool is_event = record.op <= Op::kPastAllocation || record.op == Op::kResume || ends_now;
  if (!is_event || record.values.size() < values_needed(record.op)) {
    ++counts_.damaged_records;
  } else if (record.op == Op::kTrackName) {
    auto track = static_cast<TrackId>(record.values[0]);
    if (!tracks_.rename_task(track, record.text)) open_[track].name = record.text;
  } else if (record.op == Op::kEndById) {
    auto by_id = [&](const OpenSpan& span) { return span.id == record.values[0]; };
    if (!close(advance_to(ticks), by_id) && !lost_beginning_) ++counts_.unmatched_ends;
  } else if (int32_t label = label_of(record.name); label == kNone) {
    ++counts_.damaged_records;
  } else if (ends_now) {
    decode_finished(record, label, ticks);
  } else if (Role role = role_of(Tag::kLong, record.op); role == Role::kWholeSpan) {
    decode_whole_span(record, label);
  } else if (role == Role::kMark) {
    decode_mark(record, label, advance_to(ticks));
  } else {
    decode_begin(record, label, advance_to(ticks));
  }
}

void Decoder::decode_begin(const LongRecord& record, int32_t label, int64_t time) {
  EventColumns& spans = slice_.spans;
  auto values = record.values;
  bool by_id = record.op == Op::kBeginById;
  size_t row;
  if (auto end = by_id ? process_->ends_elsewhere.find(values[0]) : process_->ends_elsewhere.end();
      end != process_->ends_elsewhere.end()) {
    row = spans.add(time, std::max<int64_t>(nanoseconds(end->second) - time, 0), label,
                    current_track());
    spans.set(Extra::kAsync, row, 1);
    thread_time_ = kNone;
  } else {
    row = open(record.name, label, time, by_id ? values[0] : kNone);
  }
  set_args(spans, row, record.text);
  if (record.op == Op::kBeginCopy) {
    spans.set(Extra::kBytes, row, values[0]);
  } else if (record.op == Op::kBeginTask) {
    spans.set(Extra::kCorrelation, row, values[0]);
    int32_t queue = label_of(static_cast<NameId>(values[1]));
    if (queue != kNone) spans.set(Extra::kQueue, row, queue);
  } else if (record.op == Op::kResume) {
    spans.set(Extra::kResumed, row, 1);
  } else if (!values.empty() && values.back() >= 0) {
    spans.set(Extra::kSequence, row, values.back());
  }
}

void Decoder::decode_finished(const LongRecord& record, int32_t label, Ticks ticks) {
  // Stand-ins were nested with the span that a request replaces, so it must end when that did.
  int64_t end = record.op == Op::kRequest && now_ ? now_ : advance_to(ticks);
  int64_t start = std::min(nanoseconds(skip_.moved_past(record.values[0])), end);
  int32_t track = record.op == Op::kTurn ? tracks_.of_current_thread() : current_track();
  EventColumns& table = is_overlay(kind_of(label)) ? slice_.overlays : slice_.spans;
  size_t row = table.add(start, end - start, label, track);
  set_args(table, row, record.text);
  if (record.op != Op::kFinished) table.set(Extra::kCorrelation, row, record.values[1] & INT32_MAX);
}

void Decoder::set_operator_details(size_t row, Word details) {
  if (Word sequence = details >> kSequenceShift) {
    slice_.spans.set(Extra::kSequence, row, sequence - 1);
  }
  NameId name = details & kLastName;
  if (!keep_args_ || name == kNoName) return;
  if (name < kFirstName || name >= process_->label_by_name.size()) {
    ++counts_.damaged_records;
    return;
  }
  auto [args, is_new] = args_by_name_.try_emplace(name);
  if (is_new) args->second = slice_.args.intern(process_->catalog.names[name - kFirstName].text);
  slice_.spans.set(Extra::kArgs, row, args->second);
}

void Decoder::decode_mark(const LongRecord& record, int32_t label, int64_t time) {
  EventColumns& marks = slice_.marks;
  auto values = record.values;
  bool is_past = record.op == Op::kPastAllocation;
  size_t row = is_past ? marks.add(nanoseconds(values[2]), 0, label, tracks_.of_tid(values[3]))
                       : marks.add(time, 0, label, current_track());
  if (record.op == Op::kCounter) marks.set(Extra::kValue, row, values[0]);
  if (record.op == Op::kEnqueue) marks.set(Extra::kCorrelation, row, values[0]);
  if (record.op == Op::kEnqueue && values.size() > 1) marks.set(Extra::kValue, row, values[1]);
  if (record.op != Op::kAllocation && !is_past) return set_args(marks, row, record.text);

  marks.set(Extra::kBytes, row, values[0]);
  int64_t device = is_past ? values[1] : allocation_device(values);
  if (device >= 0) marks.set(Extra::kDevice, row, device);
  if (is_past) return;
  marks.set(Extra::kAddress, row, values[1]);
  marks.set(Extra::kTotalAllocated, row, values[2]);
  if (keep_args_ && !is_indexed_) set_args(marks, row, allocation_args(values));
}

// Decodes a span that was recorded with both its start and its end, by the thread that received it
// from CUPTI or from torch's profiler.
void Decoder::decode_whole_span(const LongRecord& record, int32_t label) {
  auto values = record.values;
  bool on_device = record.op == Op::kDeviceWork;
  int32_t track = on_device ? tracks_.of_stream(values[3], values[4]) : tracks_.of_tid(values[3]);
  int64_t start = nanoseconds(values[0]), end = std::max(start, nanoseconds(values[1]));
  EventColumns& table = is_overlay(kind_of(label)) ? slice_.overlays : slice_.spans;
  size_t row = table.add(start, end - start, label, track);
  // Every process numbers its launches from the same start, so add the capture's index to make
  // correlation ids unique.
  auto first_correlation = static_cast<int64_t>(capture_ << 32);
  int64_t correlation = first_correlation + (values[2] & UINT32_MAX);
  if (first_correlation && &table == &slice_.overlays) {
    set_args(table, row, with_awaited_call_shifted(record.text, first_correlation));
  } else {
    set_args(table, row, record.text);
  }
  if (values[2] >= 0) table.set(Extra::kCorrelation, row, correlation);
  int64_t last = values[on_device ? 5 : 4];
  if (last >= 0) table.set(on_device ? Extra::kBytes : Extra::kSequence, row, last);
}

[[gnu::always_inline]] inline size_t Decoder::open(NameId name, int32_t label, int64_t time,
                                                   int64_t id) {
  size_t row = slice_.spans.add(time, 0, label, current_track());
  track_->spans.push_back({row, name, label, time, std::exchange(thread_time_, kNone), id});
  return row;
}

template <class Matches>
[[gnu::always_inline]] inline bool Decoder::close(int64_t time, Matches matches) {
  std::vector<OpenSpan>& spans = track_->spans;
  int64_t thread_time = std::exchange(thread_time_, kNone);
  for (size_t at = spans.size(); at-- > 0;) {
    const OpenSpan& span = spans[at];
    if (!matches(span)) continue;
    finish(span, time, thread_time);
    if (stand_ins_.changes_seen && track_id_ == 0) [[unlikely]] {
      stand_ins_.has_ended_span = true;
      if (span.start <= stand_ins_.seen_at) stand_ins_.free_at = time;
      end_stand_ins(*track_, at + 1, time);
    }
    spans.erase(spans.begin() + at);
    return true;
  }
  return false;
}

inline void Decoder::finish(const OpenSpan& span, int64_t time, int64_t thread_time) {
  int64_t duration = slice_.spans.duration[span.row] = time - span.start;
  if (thread_time != kNone && span.thread_time != kNone) [[unlikely]] {
    int64_t on_cpu = std::clamp<int64_t>(thread_time - span.thread_time, 0, duration);
    slice_.spans.set(Extra::kThreadTime, span.row, on_cpu);
  }
}

void Decoder::switch_track(TrackId track) {
  track_id_ = track;
  track_ = &open_[track];
}

void Decoder::set_args(EventColumns& table, size_t row, std::string_view text) {
  if (keep_args_ && !text.empty()) table.set(Extra::kArgs, row, slice_.args.intern(text));
}

void Decoder::end_thread() {
  if (uint32_t tid = stand_ins_.tid; stand_ins_.are_wanted) {
    size_t used = finish_stand_ins();
    if (!is_indexed_) process_->sightings_used[tid] = used;
  }
  for (auto& [id, track] : open_) {
    for (const OpenSpan& span : track.spans) {
      // The span may have ended on a thread whose records were overwritten, so its duration is
      // unknown.
      if (span.id != kNone && span.id <= capture().header().last_id_overwritten) {
        abandon(span);
        continue;
      }
      finish(span, std::max(process_->end_time, now_), track.latest_thread_time);
      slice_.spans.set(Extra::kClipped, span.row, 1);
    }
  }
  open_.clear();
  now_ = 0;
  thread_time_ = kNone;
}

void Decoder::abandon(const OpenSpan& span) {
  slice_.spans.duration[span.row] = -1;
  ++counts_.abandoned_spans;
}

void Decoder::abandon_open_spans() {
  for (auto& [id, track] : open_) {
    for (const OpenSpan& span : track.spans) abandon(span);
    track.spans.clear();
  }
}

// Converts ticks to a time that never decreases. The cycle counter is read without a fence and on
// any core, so it can step back a little.
inline int64_t Decoder::advance_to(Ticks ticks) {
  int64_t time = nanoseconds(skip_.moved_past(ticks));
  if (time >= stand_ins_.due) [[unlikely]] {
    stand_in_until(time);
  }
  return now_ = std::max(now_, time);
}

inline int32_t Decoder::label_of(NameId name) {
  if (name >= process_->label_by_name.size()) return kNone;
  return process_->label_by_name[name] != kNone ? process_->label_by_name[name] : label_slow(name);
}

int32_t Decoder::label_slow(NameId name) {
  bool is_placeholder = name < kFirstName;
  Kind kind = is_placeholder ? static_cast<Kind>(name - 1)
                             : process_->catalog.names[name - kFirstName].kind;
  if (!is_known(kind)) return kNone;
  std::string label(1, static_cast<char>(kind));
  label += is_placeholder ? kPlaceholderText : process_->catalog.names[name - kFirstName].text;
  size_t known = labels_.size();
  int32_t id = labels_.intern(label);
  if (is_placeholder && labels_.size() > known) placeholder_labels_.push_back(id);
  return process_->label_by_name[name] = id;
}

inline int32_t Decoder::current_track() {
  if (track_->index != kNone) [[likely]] {
    return track_->index;
  }
  if (track_id_ >= kFirstLane)
    track_->name = "requests " + std::to_string(track_id_ - kFirstLane + 1);
  track_->index =
      track_id_ == 0 ? tracks_.of_current_thread() : tracks_.of_task(track_id_, track_->name);
  return track_->index;
}

}  // namespace tickline
