#include "keep/slow_keeper.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/blocked_signals.h"
#include "core/recorder.h"
#include "core/sample_record.h"
#include "core/step_signs.h"
#include "keep/excerpt.h"

namespace tickline::slow_keeper {
namespace {

// A process saves this many files at once, and then one in each interval.
constexpr int64_t kBurst = 10, kIntervalNs = 6'000'000'000;
// A stretch begins this many thresholds before what was slow. For a step that is enough for three
// usual ones, with which `explain` compares it.
constexpr double kLeadOfRequest = 1, kLeadOfStep = 4;
// It ends this long after, so that it has the samples and the requests that were held up.
constexpr std::chrono::milliseconds kTrail{20};

// A stretch that overlaps the latest files replaces them, up to this many and of this size in all.
constexpr size_t kMostJoined = 64, kMostJoinedBytes = 8 << 20;

struct SavedFile {
  std::string name;  // after the run's id, and without a suffix
  Ticks from = 0, to = 0;
  size_t bytes = 0;
};

struct Stretch {
  Ticks from = UINT64_MAX;
  uint64_t slow = 0;  // how many requests or steps it is for
};

struct State {
  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<Recording> recording;  // null while nothing is watched
  Options options;
  clock::Anchor started{};
  Stretch pending;
  bool has_thread = false;
  StepSigns signs;
  std::optional<Ticks> step_began;

  // Only the saving thread uses these two.
  std::deque<SavedFile> latest;  // the first is never replaced
  int64_t rested_at_ns = 0;      // when a whole burst will be allowed again
};

State* g_state = nullptr;  // never destroyed, since the thread may outlive main()

std::string path_in(const State& state, std::string_view prefix, std::string_view rest) {
  char run[17];
  std::snprintf(run, sizeof run, "%016" PRIx64, state.recording->run());
  return std::string(state.options.folder).append("/").append(prefix).append(run).append(rest);
}

uint64_t bytes_in(const std::string& folder) {
  uint64_t total = 0;
  std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  while (dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    std::string_view name = entry->d_name;
    bool is_capture = name.ends_with(kCaptureSuffix) || name.ends_with(kSamplesSuffix);
    struct stat status;
    if (is_capture && fstatat(dirfd(listing.get()), entry->d_name, &status, 0) == 0) {
      total += status.st_size;
    }
  }
  return total;
}

// A reader sees the whole file or none. On failure, errno says why.
bool write_file(const State& state, const std::string& rest, std::string_view bytes) {
  std::string partial = path_in(state, ".", rest);
  auto file = OwnFile::open(partial, O_WRONLY | O_CREAT | O_EXCL);
  while (file && !bytes.empty()) {
    ssize_t written = write(file->descriptor(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) break;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  if (bytes.empty() && rename(partial.c_str(), path_in(state, "", rest).c_str()) == 0) return true;
  int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  return false;
}

// Saves a stretch in place of the `joined` latest files. It refuses if it would lose a part of
// them.
bool save(State& state, Ticks from, Ticks to, uint64_t room, size_t joined) {
  std::optional<Contents> contents = recorder::snapshot(*state.recording);
  if (!contents) return false;
  auto replaced = state.latest.end() - static_cast<ptrdiff_t>(joined);
  // No record is saved twice, or the folder's counts would be too high.
  if (joined) from = std::min(from, replaced->from);
  from = std::max(from, replaced[-1].to);
  Capture capture(std::move(*contents));
  Excerpt events = excerpt_of(capture, from, to), samples;
  if (capture.samples() && from < to) samples = excerpt_of(*capture.samples(), from, to);
  size_t bytes = events.bytes.size() + samples.bytes.size();
  if (bytes > room || (joined && !(events.is_whole && samples.is_whole))) return false;

  char new_name[32];
  std::snprintf(new_name, sizeof new_name, "-%d-%08" PRIx32, getpid(),
                static_cast<uint32_t>(platform::random_id()));
  std::string name = joined ? replaced->name : new_name;
  const std::string events_suffix(kCaptureSuffix), samples_suffix(kSamplesSuffix);
  if (!samples.bytes.empty() && !write_file(state, name + samples_suffix, samples.bytes)) {
    return false;
  }
  if (!write_file(state, name + events_suffix, events.bytes)) return false;
  for (; joined > 0; --joined, state.latest.pop_back()) {
    if (state.latest.back().name == name) continue;
    for (const std::string& suffix : {events_suffix, samples_suffix}) {
      unlink(path_in(state, "", state.latest.back().name + suffix).c_str());
    }
  }
  state.latest.push_back({name, from, to, bytes});
  if (state.latest.size() > kMostJoined) state.latest.pop_front();
  return true;
}

// A span that crossed from one file into the next would be cut in two.
size_t files_to_join(const State& state, Ticks from) {
  size_t count = 0, bytes = 0;
  for (; count + 1 < state.latest.size(); ++count) {
    const SavedFile& file = state.latest.rbegin()[static_cast<ptrdiff_t>(count)];
    if (file.to <= from || (bytes += file.bytes) > kMostJoinedBytes) break;
  }
  return count;
}

void add_to_tally(const State& state, uint64_t saved, uint64_t passed_over) {
  auto file = OwnFile::open(path_in(state, "", kTallySuffix), O_RDWR | O_CREAT);
  if (!file || flock(file->descriptor(), LOCK_EX) != 0) return;
  char text[128] = {};
  uint64_t counts[2] = {};
  std::ignore = pread(file->descriptor(), text, sizeof text - 1, 0);
  std::sscanf(text, "{\"saved\": %" SCNu64 ", \"passed_over\": %" SCNu64, counts, counts + 1);
  int size =
      std::snprintf(text, sizeof text, "{\"saved\": %" PRIu64 ", \"passed_over\": %" PRIu64 "}\n",
                    counts[0] + saved, counts[1] + passed_over);
  std::ignore = pwrite(file->descriptor(), text, size, 0);
  flock(file->descriptor(), LOCK_UN);  // closing would not, if the program has just forked
}

bool save_if_allowed(State& state, Ticks from, Ticks to) try {
  int64_t now = clock::nanoseconds(CLOCK_MONOTONIC);
  if (state.rested_at_ns - now > (kBurst - 1) * kIntervalNs) return false;
  state.rested_at_ns = std::max(state.rested_at_ns, now) + kIntervalNs;
  uint64_t used = bytes_in(state.options.folder), limit = state.options.max_bytes;
  if (used >= limit) return false;
  size_t joined = files_to_join(state, from);
  return (joined && save(state, from, to, limit - used, joined)) ||
         save(state, from, to, limit - used, 0);
} catch (const std::exception&) {
  return false;
}

void save_pending(State& state) {
  // A thread of this policy does not take the core from a serving thread when it wakes.
  sched_param priority{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
  std::unique_lock lock(state.mutex);
  while (state.pending.slow) {
    lock.unlock();
    std::this_thread::sleep_for(kTrail);
    lock.lock();
    Stretch stretch = std::exchange(state.pending, {});
    Ticks to = clock::now();
    lock.unlock();
    bool is_saved = save_if_allowed(state, stretch.from, to);
    try {
      add_to_tally(state, is_saved ? stretch.slow : 0, is_saved ? 0 : stretch.slow);
    } catch (const std::bad_alloc&) {
      // Out of memory, so these are not counted.
    }
    lock.lock();
  }
  state.has_thread = false;
  state.changed.notify_all();
}

// The caller holds the state's mutex.
void note(State& state, Ticks start, Ticks end, double lead) {
  if (!state.recording) return;
  double threshold = static_cast<double>(state.options.threshold_ns) /
                     clock::rate_between(state.started, clock::anchor());
  threshold = std::min(threshold, 0x1p60);
  g_least_ticks = static_cast<Ticks>(threshold / 2);
  if (static_cast<double>(end - start) <= threshold) return;
  Ticks before = std::min(static_cast<Ticks>(lead * threshold), start);
  state.pending = {std::min(state.pending.from, std::max(start - before, state.recording->began())),
                   state.pending.slow + 1};
  if (state.has_thread) return;
  try {
    BlockedSignals blocked;
    std::thread(save_pending, std::ref(state)).detach();
    state.has_thread = true;
  } catch (const std::exception&) {
    // No thread can be started now. The next slow one tries again.
  }
}

void note_step_sign(tickline_step_sign sign, uint64_t nodes) {
  State& state = *g_state;
  std::lock_guard lock(state.mutex);
  auto [begins_loop, step] = state.signs.read(sign, nodes);
  if (begins_loop) state.step_began.reset();
  if (!step) return;
  Ticks now = clock::now();
  if (auto began = std::exchange(state.step_began, now)) note(state, *began, now, kLeadOfStep);
}

// The parent's thread does not exist here, and may have held the old state's mutex.
void after_fork_in_child() {
  g_least_ticks = UINT64_MAX;
  g_on_step_sign = nullptr;
  g_state = nullptr;
}

}  // namespace

void start(Options options) {
  [[maybe_unused]] static int registered = pthread_atfork(nullptr, nullptr, after_fork_in_child);
  std::shared_ptr<Recording> recording = recorder::active();
  if (!recording) return;
  if (!g_state) g_state = new State;
  State& state = *g_state;
  std::lock_guard lock(state.mutex);
  state.recording = std::move(recording);
  state.options = std::move(options);
  state.started = clock::anchor();
  state.signs = {};
  state.step_began.reset();
  state.rested_at_ns = 0;
  state.latest = {SavedFile{}};
  g_least_ticks = 0;
  g_on_step_sign = note_step_sign;
  if (recorder::followed_settings()) return;
  if (Ticks now = clock::now(); !save(state, now, now, UINT64_MAX, 0)) {
    throw std::system_error(errno, std::generic_category());
  }
  state.latest = {SavedFile{}};
}

void stop() {
  if (!g_state) return;
  State& state = *g_state;
  std::unique_lock lock(state.mutex);
  g_on_step_sign = nullptr;
  // With no threshold in reach, nothing is added while this waits.
  state.options.threshold_ns = INT64_MAX;
  state.changed.wait(lock, [&] { return !state.has_thread; });
  state.recording.reset();
  state.pending = {};
  g_least_ticks = UINT64_MAX;
}

void note_request_slow(Ticks start, Ticks end) {
  if (!g_state) return;
  std::lock_guard lock(g_state->mutex);
  note(*g_state, start, end, kLeadOfRequest);
}

}  // namespace tickline::slow_keeper
