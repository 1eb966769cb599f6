#include "core/thread_log.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/platform.h"
#include "core/record_ids.h"
#include "core/recording.h"

namespace tickline {
namespace {

// The most that may have to be written before a record: a base (two words), a track and a thread
// time.
constexpr size_t kPreambleWords = 4;

// The cache of names starts small and grows to this size as it misses, because most threads use few
// names.
constexpr size_t kMaxRecentNames = 4096;

bool closes(Role role) { return role == Role::kCloses || role == Role::kClosesById; }

}  // namespace

LogBlocks::Handle LogBlocks::acquire(size_t min_bytes, Purpose purpose) {
  BlockHeader header{BlockHeader::kMagic, 0, thread, tid, sequence};
  Handle block = recording->allocate_block(header, min_bytes, filled_bytes, purpose);
  if (block) {
    ++sequence;
    filled_bytes += block->header.bytes;
  }
  return block;
}

ThreadLog::ThreadLog(std::shared_ptr<Recording> recording, uint32_t thread)
    : tickline_cursor{},
      queue_({recording.get(), thread, platform::thread_id()}),
      number_(thread),
      thread_(thread),
      tid_(platform::thread_id()),
      recording_(std::move(recording)) {
  recording_number = recording_->id();
  position = queue_.position();
  set_track_selector(nullptr);
}

void ThreadLog::take_over(uint32_t thread) {
  thread_ = thread;
  queue_.source().tid = tid_ = platform::thread_id();
  queue_.source().filled_bytes = 0;
  pinned_ = queue_.block(queue_.block_count() - 1)->pages;
  window_ticks = base_lifetime_ = 0;
  has_events_ = false;
  current_track = written_track_ = 0;
  client_bytes_ = {};
  out_of_room_ = false;
  name_.clear();
  catalogued_name_.reset();
  pending_.clear();
  task_clock_.reset();
  task_time_offset_ = 0;
  misses_ = 0;
}

void ThreadLog::write_thread_record() {
  int64_t values[] = {thread_, tid_};
  LongRecord record{Op::kThread, kNoName, values, name_};
  record.write(queue_.claim_unsafe(record.words()), 0);
}

void ThreadLog::switch_task_clock(std::shared_ptr<std::atomic<int64_t>> clock) {
  if (clock == task_clock_) return;
  int64_t now = clock::nanoseconds(CLOCK_THREAD_CPUTIME_ID);
  if (task_clock_) *task_clock_ = now - task_time_offset_;
  task_clock_ = std::move(clock);
  task_time_offset_ = task_clock_ ? now - *task_clock_ : 0;
}

void ThreadLog::put_slow(Tag tag, NameId name, Ticks now) noexcept {
  if (needs_record_id(role_of(tag, {}), name)) {
    put_slow({Op::kBegin, name, {}, {}}, now);
  } else if (prepare(role_of(tag, {}), name, 1, now)) {
    publish(queue_.claim_unsafe(1), short_record(tag, name, now - base_ticks));
  }
}

void ThreadLog::begin_since(NameId name, Ticks since) noexcept {
  LongRecord record{Op::kBegin, name, {}, {}};
  if (Ticks now = clock::counter(); prepare(Role::kOpens, name, record.words(), now)) {
    record.write(queue_.claim_unsafe(record.words()), since);
  }
}

bool ThreadLog::put(Op op, NameId name, std::initializer_list<int64_t> values,
                    std::string_view text) noexcept {
  LongRecord record{op, name, values, text};
  size_t words = record.words();
  Ticks now = clock::counter();
  if (now - base_ticks >= window_ticks || queue_.room() < words) [[unlikely]] {
    return put_slow({op, name, values, text}, now);
  }
  record.write(queue_.claim_unsafe(words), now + shift_);
  return true;
}

bool ThreadLog::put_slow(LongRecord record, Ticks now) noexcept {
  constexpr std::string_view kKey = record_ids::kRecordIdKey;
  Role role = role_of(Tag::kLong, record.op);
  std::string text;
  try {
    // The bridge assigns its operators' ids itself, because it also stores them with their inputs.
    if (needs_record_id(role, record.name) && record.text.find(kKey) == record.text.npos) {
      text = record.text;
      if (!text.empty()) text += ',';
      text += kKey;
      text += std::to_string(record_ids::next());
      record.text = text;
    }
  } catch (const std::bad_alloc&) {
    // Out of memory, so the span is recorded without its id.
  }
  if (!prepare(role, record.name, record.words(), now)) return false;
  record.write(queue_.claim_unsafe(record.words()), now + shift_);
  return true;
}

// Only spans of these kinds become nodes of an execution trace.
bool ThreadLog::needs_record_id(Role role, NameId name) const {
  if (!record_ids::wanted() || !starts_span(role)) return false;
  Kind kind = recording_->kind_of(name);
  return kind <= Kind::kOperator || kind == Kind::kTask || kind == Kind::kHostCopy;
}

// Makes room for a record, writes whatever must precede it, and reopens the fast path if it can.
// Returns false if the record must be left out.
bool ThreadLog::prepare(Role role, NameId name, size_t words, Ticks& now) noexcept {
  window_ticks = 0;
  bool timed = recording_->options().thread_time && role <= Role::kClosesById;
  int64_t thread_time = timed && closes(role) ? clock::nanoseconds(CLOCK_THREAD_CPUTIME_ID) : 0;
  // A span's on-CPU time must lie within its wall time.
  if (timed && closes(role)) now = clock::counter();
  try {
    if (!admit(role, name, words + kPreambleWords)) return false;
  } catch (const std::bad_alloc&) {
    recording_->count_refused(role);
    return false;
  }

  // Read the clock again, so that the new span does not include the time taken to get a block.
  if (starts_span(role)) now = clock::counter();
  if (now - base_ticks >= base_lifetime_) {
    rebase(now);
    if (starts_span(role)) now = std::max(now, clock::counter());  // nor that to check the clock
  }
  if (current_track != written_track_) {
    written_track_ = current_track;
    publish(queue_.claim_unsafe(1), value_record(Tag::kTrack, current_track));
  }
  if (timed) {
    if (!closes(role)) thread_time = clock::nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    if (current_track != 0) thread_time = std::max<int64_t>(thread_time - task_time_offset_, 0);
    publish(queue_.claim_unsafe(1), value_record(Tag::kThreadTime, thread_time));
  }
  bool needs_slow_path = recording_->options().thread_time || recording_->paused() ||
                         out_of_room_ || record_ids::wanted();
  if (!needs_slow_path && pending_.empty()) window_ticks = base_lifetime_;
  return true;
}

// Decides whether a record is stored. If so, this makes room for it; if it is lost, this counts it.
bool ThreadLog::admit(Role role, NameId name, size_t words) {
  if (closes(role)) {
    if (role == Role::kCloses && !begin_was_stored(name)) return false;
    // If this log is still empty, the span began before the recording. Its end may not use the
    // space that is reserved for ends.
    if (role == Role::kCloses && !pinned_) return make_room(words, Purpose::kOrdinary);
    if (make_room(words, Purpose::kClosing)) return true;
    recording_->count_refused(role);
    return false;
  }
  bool paused = recording_->paused() && role != Role::kWholeSpan && role != Role::kBookkeeping;
  bool stored = !paused && make_room(words, Purpose::kOrdinary);
  if (role == Role::kOpens && (!stored || !pending_.empty())) {
    pending_.push_back({current_track, name, stored});
  }
  if (!stored && !paused) recording_->count_refused(role);
  return stored;
}

// The end of a span that was left out must not close an outer span of the same name.
bool ThreadLog::begin_was_stored(NameId name) {
  auto match = std::find_if(pending_.rbegin(), pending_.rend(), [&](const Pending& open) {
    return open.track == current_track && open.name == name;
  });
  if (match == pending_.rend()) return true;
  bool stored = match->stored;
  pending_.erase(std::next(match).base());
  return stored;
}

bool ThreadLog::make_room(size_t words, Purpose purpose) {
  if (out_of_room_ && purpose == Purpose::kOrdinary) return false;
  if (queue_.room() >= words) return true;
  Recording::Growth growth = recording_->extend(*this, words, purpose);
  out_of_room_ |= growth.exhausted;
  if (!growth.granted) return false;
  base_lifetime_ = 0;
  written_track_ = 0;
  return true;
}

void ThreadLog::rebase(Ticks& now) {
  // If the machine has been suspended, `now` may be from either side of that.
  clock::Reading reading = clock::read();
  if (std::exchange(shift_, reading.shift) != reading.shift) now = reading.counter;
  LongRecord base{Op::kBase, kNoName, {}, {}};
  base_ticks = now;
  base.write(queue_.claim_unsafe(base.words()), now + shift_);
  has_events_.store(true, std::memory_order_relaxed);
  base_lifetime_ = std::min(recording_->calibrate(now + shift_), clock::trusted_ticks());
  if (auto callback = g_now_and_then.load(std::memory_order_relaxed)) callback(*this);
}

NameId ThreadLog::cache_name_slow(NameSite& site, Kind kind, std::string_view text) noexcept {
  NameId id = recording_->intern(kind, text);
  cache_name(site, id);
  return id;
}

NameId ThreadLog::name(Kind kind, std::string_view text) noexcept try {
  if (misses_ >= recent_names_.size() && recent_names_.size() < kMaxRecentNames) [[unlikely]] {
    recent_names_.assign(std::max<size_t>(16, 4 * recent_names_.size()), {});
    misses_ = 0;
  }
  size_t hash = std::hash<std::string_view>{}(text) + static_cast<size_t>(kind);
  RecentName& recent = recent_names_[hash & (recent_names_.size() - 1)];
  if (recent.id == kNoName || recent.kind != kind || recent.text != text) {
    ++misses_;
    recent = {std::string(text), kind, recording_->intern(kind, text)};
  }
  return recent.id;
} catch (const std::bad_alloc&) {
  return recording_->intern(kind, text);
}

}  // namespace tickline
