#include "core/recording.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "core/platform.h"

namespace tickline {
namespace {

// What each name costs in memory beyond its text: a hash node, a bucket and allocator overhead.
constexpr size_t kBytesPerName = 96;

// What each log costs in memory: the object, its queue's list of blocks and its node in `logs_`.
constexpr size_t kBytesPerLog = sizeof(ThreadLog) + 704;

// Even with a tiny budget, each of many threads may need a whole block to end its open spans.
constexpr uint64_t kMinRoomForEnds = 1 << 20;

// A process keeps this much even if others have filled a shared budget. It is small beside the
// memory that any Python process takes.
constexpr uint64_t kSmallestShare = 256 << 10;

// Each of a thread's blocks repeats its name, so a longer name is stored once, in the catalog.
constexpr size_t kLongestNameInLog = 128;

// A log is reused only if it has room for the next thread's first event and two name records: one
// with the system's name for the thread, and one with Python's.
constexpr size_t kMinWordsToReuseLog = 32;
constexpr uint64_t kMaxIdleBytes = 16 << 20;

template <class T>
std::atomic_ref<T> atomic_field(T& value) {
  return std::atomic_ref<T>(value);
}

uint32_t next_recording_id() {
  static std::atomic<uint32_t> last{0};
  return ++last;
}

CaptureHeader first_header(const RecordingOptions& options, const Run& run, bool is_child) {
  static const uint64_t boot = platform::boot_id();
  CaptureHeader header{};
  CaptureHeader::kMagic.copy(header.magic, sizeof header.magic);
  header.version = kCaptureVersion;
  header.run = run.id;
  header.boot = boot;
  header.pid = static_cast<uint32_t>(getpid());
  header.is_child = is_child;
  header.clock = run.clock;
  header.overwrites = options.overwrite;
  header.max_bytes = options.max_bytes;
  header.start = run.start;
  header.start_unix_ns = run.start_unix_ns;
  header.ns_per_tick = clock::rate_between(run.start, clock::anchor());
  header.calibrated = clock::now();
  return header;
}

Block& last_block(const RecordQueue& queue) { return *queue.block(queue.block_count() - 1); }

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

std::mutex& recorder_mutex() {
  static std::mutex mutex;  // trivially destructible, so threads may still use it at exit
  return mutex;
}

Run Run::begin() {
  clock::Source source = clock::g_source = clock::best_source();
  uint64_t id = platform::random_id();
  clock::Anchor start = clock::anchor();
  return {id, source, start, clock::nanoseconds(CLOCK_REALTIME)};
}

Recording::Recording(const RecordingOptions& options, const Run& run, std::string path,
                     bool is_child, std::string samples_path)
    : id_(next_recording_id()),
      options_(options),
      run_(run),
      began_(is_child ? clock::now() : run.start.ticks),
      path_(std::move(path)),
      samples_path_(std::move(samples_path)),
      store_(path_, first_header(options, run, is_child)),
      budget_(options.own_bytes()),
      catalog_({this, kCatalogThread, 0}) {}

int Recording::descriptor() const {
  std::lock_guard lock(recorder_mutex());
  return store_.file() ? store_.file()->descriptor() : -1;
}

void Recording::count_refused(Role role) {
  CaptureHeader& header = store_.header();
  if (role == Role::kBookkeeping) return;
  uint64_t* counter = &header.lost_ends;
  if (starts_span(role)) counter = &header.dropped_spans;
  if (role == Role::kMark) counter = &header.dropped_marks;
  atomic_field(*counter).fetch_add(1, std::memory_order_relaxed);
}

void Recording::note_end_elsewhere() { atomic_field(store_.header().has_ends_elsewhere) = 1; }

void Recording::note_failure(int cause) { atomic_field(store_.header().failure) = cause; }

Ticks Recording::calibrate(Ticks now) {
  // Measure again often enough that no event is later than twice the measured interval. Then, even
  // if the process is killed, a timestamp is off by no more than an anchor: some tens of
  // nanoseconds.
  CaptureHeader& header = store_.header();
  Ticks elapsed = now - run_.start.ticks;
  Ticks measured = atomic_field(header.calibrated).load() - run_.start.ticks;
  if (elapsed > measured + measured / 2) {
    clock::Anchor anchor = clock::anchor();
    atomic_field(header.ns_per_tick) = clock::rate_between(run_.start, anchor);
    atomic_field(header.calibrated) = anchor.ticks;
  }
  return std::clamp<Ticks>(elapsed / 3, 1, kMaxOffset);
}

NameId Recording::intern(Kind kind, std::string_view text) noexcept try {
  std::lock_guard lock(recorder_mutex());
  if (closed_) return placeholder_name(kind);
  Names& names = names_[kind];
  if (auto known = names.find(text); known != names.end()) return known->second;
  if (next_name_ > kLastName || text.size() > kMaxTextBytes) return placeholder_name(kind);
  // Arguments and stacks can be written in the log instead, so they leave most of the catalog to
  // real names.
  bool names_need_room = catalog_bytes_ > options_.own_bytes() / 8 || next_name_ > kLastName / 4;
  if ((kind == Kind::kArguments || kind == Kind::kStack) && names_need_room)
    return placeholder_name(kind);
  int64_t values[] = {static_cast<int64_t>(kind)};
  if (!write_to_catalog({Op::kName, next_name_, values, text}, text.size() + kBytesPerName)) {
    // Refuse all later names too, so that a span's end gets the same id as its begin.
    next_name_ = kLastName + 1;
    return placeholder_name(kind);
  }
  NameId name = next_name_++;
  kinds_.resize(name - kFirstName + 1, kind);
  return names.emplace(text, name).first->second;
} catch (const std::bad_alloc&) {
  return placeholder_name(kind);
}

Kind Recording::kind_of(NameId name) const {
  if (name < kFirstName) return static_cast<Kind>(name - 1);
  std::lock_guard lock(recorder_mutex());
  return name - kFirstName < kinds_.size() ? kinds_[name - kFirstName] : Kind::kSpan;
}

void Recording::name_thread(ThreadLog& log, std::string_view name) noexcept try {
  std::lock_guard lock(recorder_mutex());
  set_name(log, name);
} catch (const std::bad_alloc&) {
  // Out of memory, so the thread keeps its earlier name.
}

std::vector<uint32_t> Recording::name_live_threads(
    const std::map<uint32_t, std::string>& names_by_tid) {
  std::lock_guard lock(recorder_mutex());
  std::vector<uint32_t> unknown;
  for (const auto& [tid, name] : names_by_tid) {
    auto live = live_by_tid_.find(tid);
    if (live != live_by_tid_.end()) set_name(*live->second, name);
    // A thread without events gets no track from its log, so a name stored there is never read.
    if (live == live_by_tid_.end() || !live->second->has_events_) unknown.push_back(tid);
  }
  return unknown;
}

void Recording::set_name(ThreadLog& log, std::string_view name) {
  if (closed_ || name == log.catalogued_name_.value_or(log.name_)) return;
  // Prefer the thread's log, where the name is overwritten along with the thread's events instead
  // of filling the catalog. Only the thread itself may write to its log.
  bool is_own = log.tid_ == platform::thread_id();
  if (is_own && !log.catalogued_name_ && name.size() <= kLongestNameInLog) {
    std::string before = std::exchange(log.name_, name);
    if (log.queue_.block_count() == 0) return;
    if (log.queue_.room() >= log.thread_record_words()) return log.write_thread_record();
    log.name_ = before;
  }
  if (options_.overwrite && catalog_bytes_ > options_.own_bytes() / 4) {
    // Keep the name for the record that starts the thread's next block.
    if (is_own) log.name_ = name.substr(0, kLongestNameInLog);
    return;
  }
  int64_t values[] = {log.thread_};
  if (write_to_catalog({Op::kThreadName, kNoName, values, name})) log.catalogued_name_ = name;
}

bool Recording::add_fact(std::string_view json) {
  std::lock_guard lock(recorder_mutex());
  return write_to_catalog({Op::kFact, kNoName, {}, json});
}

void Recording::skip(uint32_t thread, Ticks start, Ticks end) {
  std::lock_guard lock(recorder_mutex());
  int64_t values[] = {thread, static_cast<int64_t>(start), static_cast<int64_t>(end)};
  write_to_catalog({Op::kSkip, kNoName, values, {}});
}

bool Recording::note_hook(HookState state, bool traces_libraries, bool traces_imports) {
  std::lock_guard lock(recorder_mutex());
  int64_t values[] = {static_cast<int64_t>(clock::now()), static_cast<int64_t>(state),
                      traces_libraries, traces_imports};
  return write_to_catalog({Op::kHookChange, kNoName, values, {}});
}

bool Recording::write_to_catalog(const LongRecord& record, size_t other_bytes) {
  // The catalog is never overwritten, so it is limited to half of the budget.
  size_t words = record.words(), bytes = words * sizeof(Word) + other_bytes;
  if (closed_ || record.text.size() > kMaxTextBytes) return false;
  if (catalog_bytes_ + bytes > options_.own_bytes() / 2) return false;
  if (other_bytes && !evict_until_fits(other_bytes)) return false;
  if (catalog_.room() < words) {
    if (!catalog_.grow(words)) return false;
    if (size_t blocks = catalog_.block_count(); blocks > 1) {
      store_.seal(*catalog_.block(blocks - 2));
    }
  }
  record.write(catalog_.claim_unsafe(words), 0);
  catalog_bytes_ += bytes;
  used_ += other_bytes;
  return true;
}

std::shared_ptr<ThreadLog> Recording::open_log() {
  uint32_t thread = next_thread_++;
  std::string name = platform::thread_name();
  std::shared_ptr<ThreadLog> log;
  if (idle_.empty()) {
    log = logs_[thread] = std::make_shared<ThreadLog>(shared_from_this(), thread);
    used_ += kBytesPerLog;
    log->name_ = name;
  } else {
    log = logs_.at(idle_.back());
    idle_.pop_back();
    idle_bytes_ -= last_block(log->queue_).header.bytes;
    log->take_over(thread);
    log->name_ = name;
    log->write_thread_record();
  }
  live_by_tid_[log->tid_] = log.get();
  return log;
}

void Recording::finish_log(ThreadLog& log) {
  if (closed_) return;
  live_by_tid_.erase(log.tid_);
  log.pinned_.reset();
  log.recent_names_ = decltype(log.recent_names_)();
  log.track_selector_.reset();
  if (log.queue_.block_count() == 0) {
    used_ -= kBytesPerLog;
    logs_.erase(log.number_);
    return;
  }
  Block& block = last_block(log.queue_);
  bool may_stay_idle = idle_bytes_ + block.header.bytes <= std::min(budget_ / 16, kMaxIdleBytes);
  if (!may_stay_idle || log.queue_.room() < kMinWordsToReuseLog) return seal(log, block);
  idle_.push_back(log.number_);
  idle_bytes_ += block.header.bytes;
}

Recording::Growth Recording::extend(ThreadLog& log, size_t words, Purpose purpose) {
  std::lock_guard lock(recorder_mutex());
  size_t bytes = words * sizeof(Word);
  if (closed_) return {false, true};
  if (bytes > std::min<uint64_t>(kMaxTextBytes, options_.own_bytes() / 4)) return {false, false};
  RecordQueue& queue = log.queue_;
  bool granted = queue.grow(words + log.thread_record_words(), purpose);
  if (granted) {
    size_t blocks = queue.block_count();
    log.pinned_ = queue.block(blocks - 1)->pages;
    log.write_thread_record();
    if (blocks > 1) seal(log, *queue.block(blocks - 2));
  }
  bool full = !options_.overwrite && !(granted && evict_until_fits(0));
  return {granted, full || atomic_field(store_.header().failure) != 0};
}

// `filled` is what the log's earlier blocks hold.
size_t Recording::block_bytes_after(size_t filled) const {
  // Keep blocks small relative to the budget, so that threads can share it and overwriting a block
  // loses few events.
  size_t largest = std::bit_floor(share() / 32), small = std::min(largest, kSmallBlockBytes);
  // A block in a file takes its disk space at once, used or not, so those grow more slowly.
  if (is_in_file()) return std::min(std::bit_floor(filled), small);
  // A ring reuses its blocks, so huge pages would only make it pause longer to count and clear one.
  size_t wanted = next_block_bytes(filled);
  return std::min(wanted, options_.overwrite || wanted > largest ? small : largest);
}

std::shared_ptr<Block> Recording::allocate_block(BlockHeader header, size_t min_bytes,
                                                 size_t filled, Purpose purpose) {
  size_t smallest = round_up(min_bytes + sizeof header, store_.smallest_block());
  size_t bytes = std::max(smallest, block_bytes_after(filled));
  while (!evict_until_fits(bytes) && bytes > smallest) bytes = std::max(smallest, bytes / 2);
  // Ends may exceed the budget. They cannot exceed it by much, because each has a begin within it.
  bool is_far_over_budget = used_ / 2 > std::max(budget_, kMinRoomForEnds);
  if (!evict_until_fits(bytes) && (purpose == Purpose::kOrdinary || is_far_over_budget)) {
    return nullptr;
  }

  header.bytes = static_cast<uint32_t>(bytes);
  auto failure = atomic_field(store_.header().failure);
  std::shared_ptr<Block> block = failure ? nullptr : store_.allocate(header, Purpose::kOrdinary);
  while (!block && !failure && !sealed_.empty()) {
    // The system has refused more space. When overwriting, carry on within the space already in
    // use.
    budget_ = used_;
    overwrite_oldest();
    block = store_.allocate(header, Purpose::kOrdinary);
  }
  if (!block && !failure) failure = errno;
  if (!block && purpose == Purpose::kClosing) {
    header.bytes = static_cast<uint32_t>(smallest);
    block = store_.allocate(header, purpose);
  }
  if (block) count_block_bytes(block->header.bytes);
  return block;
}

// How much this process may keep, given what the others of its run hold. When overwriting, that is
// half of what they leave. So there is always room for one more, and those that are busy come to
// hold equal parts, without any process having to discard another's events.
uint64_t Recording::share() const {
  uint64_t others = run_bytes_ ? std::max<int64_t>(*run_bytes_ - block_bytes_, 0) : 0;
  uint64_t left = options_.max_run_bytes - std::min(others, options_.max_run_bytes);
  uint64_t share = std::max(options_.overwrite ? left / 2 : left, kSmallestShare);
  return std::min(share, options_.own_bytes());
}

void Recording::count_block_bytes(int64_t change) {
  used_ += change;
  block_bytes_ += change;
  if (run_bytes_) *run_bytes_ += change;
}

// Returns whether `bytes` more fit in the budget. If overwriting is on, first evicts the oldest
// full blocks until they do.
bool Recording::evict_until_fits(size_t bytes) {
  // This much is kept for ending the spans that are still open when the rest is full.
  uint64_t reserved_for_ends = std::min<uint64_t>(budget_ / 8, 1 << 20);
  uint64_t own_limit = budget_ - reserved_for_ends, limit = std::min(own_limit, share());
  while (used_ + bytes > limit && !sealed_.empty()) overwrite_oldest();
  // A share may shrink below the blocks that are still being written. Only a new block lets those
  // be overwritten, so it must not be refused.
  return used_ + bytes <= (options_.overwrite ? own_limit : limit);
}

void Recording::seal(ThreadLog& log, Block& block) {
  if (options_.overwrite) {
    block.events.add(block.words());
    sealed_.push_back(log.number_);
  }
  store_.seal(block);
}

void Recording::overwrite_oldest() {
  auto owner = logs_.find(sealed_.front());
  sealed_.pop_front();
  RecordQueue& queue = owner->second->queue_;
  std::shared_ptr<Block> block = queue.take_oldest_block_unsafe();
  atomic_field(store_.header().overwritten_spans) += block->events.spans;
  atomic_field(store_.header().overwritten_marks) += block->events.marks;
  auto last_id = atomic_field(store_.header().last_id_overwritten);
  last_id = std::max(last_id.load(), block->events.last_id_ended);
  count_block_bytes(-int64_t{block->header.bytes});
  store_.recycle(std::move(block));
  if (queue.block_count() == 0) {
    used_ -= kBytesPerLog;
    logs_.erase(owner);
  }
}

Contents Recording::snapshot() {
  CaptureHeader& live = store_.header();
  clock::Anchor now = clock::anchor();
  Contents contents{
      first_header(options_, run_, live.is_child), clock::now(), {}, store_.file(), samples_path_};
  CaptureHeader& header = contents.header;
  header.ns_per_tick = clock::rate_between(run_.start, now);
  header.calibrated = now.ticks;
  atomic_field(live.ns_per_tick) = header.ns_per_tick;
  atomic_field(live.calibrated) = header.calibrated;
  header.dropped_spans = atomic_field(live.dropped_spans);
  header.dropped_marks = atomic_field(live.dropped_marks);
  header.overwritten_spans = atomic_field(live.overwritten_spans);
  header.overwritten_marks = atomic_field(live.overwritten_marks);
  header.last_id_overwritten = atomic_field(live.last_id_overwritten);
  header.lost_ends = atomic_field(live.lost_ends);
  header.has_ends_elsewhere = atomic_field(live.has_ends_elsewhere);
  header.failure = atomic_field(live.failure);
  if (!path_.empty()) return contents;

  auto collect = [&](const RecordQueue& queue) {
    for (size_t at = 0; at < queue.block_count(); ++at) contents.blocks.push_back(queue.block(at));
  };
  collect(catalog_);
  for (const auto& [thread, log] : logs_) collect(log->queue_);
  return contents;
}

Contents Recording::close() {
  Contents contents = snapshot();
  contents.header.stop = contents.cutoff;
  atomic_field(store_.header().stop) = contents.cutoff;
  store_.trim();
  abandon();
  return contents;
}

void Recording::abandon() {
  closed_ = true;
  for (const auto& [thread, log] : logs_) {
    while (log->queue_.block_count()) log->queue_.take_oldest_block_unsafe();
  }
  // A thread that still holds its log keeps this object alive, so free everything large now.
  live_by_tid_.clear();
  logs_.clear();
  sealed_ = {};
  idle_ = {};
  names_.clear();
  kinds_ = decltype(kinds_)();
  catalog_.clear();
  store_.detach();
}

}  // namespace tickline
