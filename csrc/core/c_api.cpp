#include "core/c_api.h"

#include <atomic>
#include <bit>

#include "core/json_text.h"
#include "core/operator_budget.h"
#include "core/record_ids.h"
#include "core/recorder.h"

namespace tickline::c_api {
namespace {

// The bits of a tickline_span are [recording: 16][track: 24][name: 24]. It includes the track
// because the thread may switch tasks while the span is open, and the end belongs with the begin.
constexpr int kTrackShift = TICKLINE_SPAN_TRACK_SHIFT;
constexpr int kRecordingShift = TICKLINE_SPAN_RECORDING_SHIFT;

// The bridge writes these records itself.
static_assert(short_record(Tag::kBegin, 0, 0) == TICKLINE_TAG_BEGIN);
static_assert(short_record(Tag::kEnd, 1, 0) == (TICKLINE_TAG_END | 1 << TICKLINE_NAME_SHIFT));
static_assert(short_record(Tag::kBeginOperator, 0, 1) ==
              (TICKLINE_TAG_BEGIN_OPERATOR | 1 << TICKLINE_OFFSET_SHIFT));
static_assert(kSequenceShift == TICKLINE_SEQUENCE_SHIFT && kFirstName == TICKLINE_FIRST_NAME);
static_assert(sizeof(recorder::Gate) == sizeof(tickline_gate));
static_assert(offsetof(recorder::Gate, idle_epoch) == offsetof(tickline_gate, idle_epoch));

tickline_span token(const ThreadLog& log, NameId name) {
  return uint64_t{log.recording_id()} << kRecordingShift | uint64_t{log.track()} << kTrackShift |
         name;
}

uint64_t log_key_of(const ThreadLog& log) {
  return uint64_t{log.recording_id()} << 32 | log.thread();
}

std::string_view view(tickline_text text) { return {text.data, text.size}; }

[[gnu::always_inline]] inline ThreadLog* current_log(tickline_thread own = nullptr) {
  ThreadLog* log = recorder::thread_log(own);
  if (log && log->track_selector()) [[unlikely]] {
    log->track_selector()->select_track(*log);
  }
  return log;
}

[[gnu::always_inline]] inline NameId id_of(ThreadLog& log, tickline_name* name, Kind kind) {
  NameId id = log.cached_name(name->reserved);
  return id != kNoName ? id : log.cache_name_slow(name->reserved, kind, name->text);
}

// A tickline_name can cache the id of only one kind, and that is used for spans. Marks therefore
// look their name up by its text.
NameId mark_id(ThreadLog& log, const tickline_name* name, Kind kind) {
  return log.name(kind, name->text);
}

int recording() { return recorder::thread_log() != nullptr; }

[[gnu::always_inline]] inline tickline_span begin_named(ThreadLog& log, NameId name) {
  tickline_span span = token(log, name);
  log.put(Tag::kBegin, name);
  return span;
}

tickline_span begin(tickline_name* name) {
  ThreadLog* log = current_log();
  return log ? begin_named(*log, id_of(*log, name, Kind::kSpan)) : 0;
}

tickline_span begin_text(const char* text, size_t length) {
  ThreadLog* log = current_log();
  return log ? begin_named(*log, log->name(Kind::kSpan, {text, length})) : 0;
}

[[gnu::noinline]] void end_slow(ThreadLog& log, tickline_span span) {
  bool is_current = span && span >> kRecordingShift == (log.recording_id() & UINT16_MAX);
  if (!is_current) return log.put(Tag::kEnd, kNoName);
  TrackId track = log.track();
  log.switch_to(span >> kTrackShift & kLastTrack);
  log.put(Tag::kEnd, span & kLastName);
  log.switch_to(track);
}

[[gnu::always_inline]] inline void end_in(ThreadLog* log, tickline_span span) {
  if (!log) return;
  NameId name = span & kLastName;
  if (span != token(*log, name)) [[unlikely]] {
    return end_slow(*log, span);
  }
  log->put(Tag::kEnd, name);
}

void end(tickline_span span) { end_in(recorder::thread_log(), span); }

tickline_async_span begin_async(tickline_name* name) {
  ThreadLog* log = current_log();
  return log ? begin_by_id(*log, id_of(*log, name, Kind::kSpan)) : tickline_async_span{};
}

void end_by_id(tickline_async_span span, bool detached) {
  ThreadLog* log = recorder::thread_log();
  if (!log) return;
  auto [id, log_key, track] = span.reserved;
  if (log_key >> 32 != log->recording_id()) return log->put(Tag::kEnd, kNoName);
  if (id == 0) return;  // its begin was dropped
  if (detached || log_key != log_key_of(*log)) {
    log->recording().note_end_elsewhere();
    log->put(Op::kEndElsewhere, kNoName, {static_cast<int64_t>(id)});
    return;
  }
  TrackId current = log->track();
  log->switch_to(static_cast<TrackId>(track));
  log->put(Op::kEndById, kNoName, {static_cast<int64_t>(id)});
  log->switch_to(current);
}

void instant(tickline_name* name) {
  if (ThreadLog* log = current_log()) log->put(Tag::kMark, mark_id(*log, name, Kind::kInstant));
}

void counter(tickline_name* name, double value) {
  if (ThreadLog* log = current_log()) {
    log->put(Op::kCounter, mark_id(*log, name, Kind::kCounter), {std::bit_cast<int64_t>(value)});
  }
}

[[gnu::always_inline]] inline NameId id_of(ThreadLog& log, tickline_cached_text* cached,
                                           Kind kind) {
  NameId id = log.cached_name(cached->site);
  return id != kNoName ? id : log.cache_name_slow(cached->site, kind, view(cached->text));
}

[[gnu::always_inline]] inline tickline_thread slot_of(tickline_thread thread) {
  if (!thread) __builtin_unreachable();
  return thread;
}

tickline_span begin_operator(tickline_thread thread, tickline_cached_text* name, int64_t sequence) {
  ThreadLog* log = current_log(slot_of(thread));
  if (!log) return 0;
  NameId id = id_of(*log, name, Kind::kOperator);
  if (sequence < 0) return begin_named(*log, id);
  tickline_span span = token(*log, id);
  log->begin_operator(id, kNoName, sequence);
  return span;
}

tickline_span begin_operator_with(tickline_thread thread, tickline_cached_text* name,
                                  int64_t sequence, tickline_cached_text* args, int is_repeated) {
  if (args->text.size == 0) return begin_operator(thread, name, sequence);
  ThreadLog* log = current_log(slot_of(thread));
  if (!log) return 0;
  NameId id = id_of(*log, name, Kind::kOperator);
  NameId arguments = is_repeated ? id_of(*log, args, Kind::kArguments) : kNoName;
  if (arguments < kFirstName) {
    log->put(Op::kBegin, id, {sequence}, view(args->text));
  } else {
    log->begin_operator(id, arguments, sequence);
  }
  return token(*log, id);
}

void end_operator(tickline_thread thread, tickline_span span) {
  end_in(recorder::thread_log(slot_of(thread)), span);
}

tickline_async_span begin_scope(tickline_text name, tickline_text args, int64_t sequence,
                                int is_user_scope) {
  ThreadLog* log = current_log();
  if (!log) return {};
  // Return an id of 0, so that the scope's end is ignored too.
  if (t_relaying_scope) return {{0, log_key_of(*log), log->track()}};
  NameId id = log->name(is_user_scope ? Kind::kScope : Kind::kOperator, view(name));
  return begin_by_id(*log, id, sequence, view(args));
}

void allocation(tickline_name* name, const tickline_allocation* what) {
  ThreadLog* log = current_log();
  if (!log) return;
  int64_t last = what->total_reserved << 16 | what->device_type << 8 |
                 static_cast<uint8_t>(what->device_index);
  log->put(Op::kAllocation, id_of(*log, name, Kind::kAllocation),
           {what->bytes, what->address, what->total_allocated, last});
}

char* copy_out(char* out, const std::string& text) { return out + text.copy(out, text.size()); }

char* write_string(char* out, tickline_text text) {
  std::string quoted;
  json::append_string(quoted, view(text));
  return copy_out(out, quoted);
}

char* write_real(char* out, double value) {
  std::string digits;
  json::append_real(digits, value);
  return copy_out(out, digits);
}

}  // namespace

tickline_async_span begin_by_id(ThreadLog& log, NameId name, int64_t sequence,
                                std::string_view args) {
  static std::atomic<int64_t> last_id{0};
  int64_t id = last_id.fetch_add(1, std::memory_order_relaxed) + 1;
  bool stored = log.put(Op::kBeginById, name, {id, sequence}, args);
  return {{stored ? static_cast<uint64_t>(id) : 0, log_key_of(log), log.track()}};
}

const tickline_api kTable = {
    .version = TICKLINE_API_VERSION,
    .recording = recording,
    .begin = begin,
    .begin_text = begin_text,
    .end = end,
    .begin_async = begin_async,
    .end_async = [](tickline_async_span span) { end_by_id(span, false); },
    .instant = instant,
    .counter = counter,
};

const tickline_bridge_api kBridgeTable = {
    .base = &kTable,
    .gate = reinterpret_cast<const tickline_gate*>(&recorder::g_gate),
    .this_thread = []() -> tickline_thread { return &recorder::t_log; },
    .begin_operator = begin_operator,
    .begin_operator_with = begin_operator_with,
    .end_operator = end_operator,
    .begin_scope = begin_scope,
    .end_detached = [](tickline_async_span span) { end_by_id(span, true); },
    .allocation = allocation,
    .next_record_id = record_ids::next,
    .ticks = clock::now,
    .count_operators = operator_budget::count_operators,
    .note_step_sign = operator_budget::note_step_sign,
    .write_string = write_string,
    .write_real = write_real,
};

}  // namespace tickline::c_api
