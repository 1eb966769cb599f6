#include "core/recorder.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <system_error>
#include <utility>

#include "core/platform.h"
#include "core/record_ids.h"
#include "core/sample_record.h"

namespace tickline::recorder {
namespace {

ThreadLog* own_log() { return static_cast<ThreadLog*>(t_log); }

struct State {
  ProcessTree tree;
  std::shared_ptr<Recording> recording;
  std::optional<PublishedSettings> followed;  // set while recording for an ancestor
  uint64_t refused_run = 0;                   // a run whose folder this process could not write to
  bool just_forked = false;
  bool following_changed = false;
  std::shared_ptr<Recording> inherited;
  pthread_key_t log_owner;  // holds each thread's std::shared_ptr<ThreadLog>*
  void (*on_following_changed)() = nullptr;
};

State* g_state;  // never destroyed: daemon threads may record while the process exits

std::string capture_path(const std::string& folder, uint64_t run) {
  char name[64];
  std::snprintf(name, sizeof name, "/%016" PRIx64 "-%d-%08" PRIx32, run, getpid(),
                static_cast<uint32_t>(platform::random_id()));
  return folder + name + std::string(kCaptureSuffix);
}

// Returns "" if the run is not sampled. `path` is that of the process's own file, if it has one.
std::string samples_path(const PublishedSettings& published, const std::string& path) {
  if (!published.options.set_aside_bytes) return {};
  return samples_path_of(path.empty() ? capture_path(published.folder, published.run.id) : path);
}

template <size_t kSize>
void copy_text(char (&to)[kSize], const std::string& text) {
  if (text.size() >= kSize) throw std::system_error(ENAMETOOLONG, std::generic_category());
  text.copy(to, kSize);
}

void release_log(void* holder) {
  std::unique_ptr<std::shared_ptr<ThreadLog>> log(static_cast<std::shared_ptr<ThreadLog>*>(holder));
  t_log = nullptr;
  if (log) (*log)->recording().finish_log(**log);
}

void on_thread_exit(void* holder) {
  std::lock_guard lock(recorder_mutex());
  release_log(holder);
}

// Holds the recorder's mutex. It calls `on_following_changed` only after unlocking, because that
// takes Python's locks and could deadlock.
struct Lock {
  Lock() { recorder_mutex().lock(); }
  ~Lock() {
    bool changed = std::exchange(g_state->following_changed, false);
    recorder_mutex().unlock();
    if (changed && g_state->on_following_changed) g_state->on_following_changed();
  }
};

void stop_following() {
  if (!g_state->followed) return;
  std::exchange(g_state->recording, nullptr)->close();
  g_state->followed.reset();
  g_state->following_changed = true;
}

// Starts recording for an ancestor's profile, into a file of this process's own.
void follow(const PublishedSettings& published) {
  State& state = *g_state;
  if (published.folder_is_temporary) mkdir(published.folder, 0700);
  std::string path = capture_path(published.folder, published.run.id);
  clock::g_source = published.run.clock;
  ChildCounts* counts = state.tree.child_counts_of(published.run.id);
  try {
    state.recording = std::make_shared<Recording>(published.options, published.run, path, true,
                                                  samples_path(published, path));
    state.followed = published;
    state.following_changed = true;
    if (counts) {
      ++counts->joined;
      state.recording->join_budget(counts->bytes);
    }
  } catch (const std::system_error& error) {
    state.refused_run = published.run.id;
    if (counts) {
      counts->cause = error.code().value();
      ++counts->refused;
    }
  }
  // The parent may have stopped and cleaned up just before our file appeared.
  std::optional<PublishedSettings> current = state.tree.settings_of_nearest_ancestor();
  if (current && current->run.id == published.run.id) return;
  stop_following();
  unlink(path.c_str());
  if (published.folder_is_temporary) rmdir(published.folder);
}

// Starts or stops recording for an ancestor, to match the settings that are published now.
void sync_with_ancestors() {
  State& state = *g_state;
  if (state.just_forked || (state.recording && !state.followed)) return;
  std::optional<PublishedSettings> published = state.tree.settings_of_nearest_ancestor();
  if (published && state.followed && published->run.id == state.followed->run.id) return;
  stop_following();
  if (published && published->run.id != state.refused_run) follow(*published);
}

void after_fork_in_child() {
  State& state = *g_state;
  state.just_forked = true;
  record_ids::g_wanted = false;  // the execution trace belongs to the parent
  if (state.recording) state.inherited = std::exchange(state.recording, nullptr);
  state.followed.reset();
  state.refused_run = 0;
  t_log = nullptr;
  pthread_setspecific(state.log_owner, nullptr);
  recorder_mutex().unlock();
}

bool is_ours(const Recording& recording) { return g_state->recording.get() == &recording; }

}  // namespace

void set_up(void (*on_following_changed)()) {
  if (g_state) return;
  g_state = new State;
  g_state->on_following_changed = on_following_changed;
  g_gate.epoch = &g_state->tree.epoch();
  pthread_key_create(&g_state->log_owner, on_thread_exit);
  pthread_atfork([] { recorder_mutex().lock(); }, [] { recorder_mutex().unlock(); },
                 after_fork_in_child);
}

ThreadLog* attach_slow() noexcept try {
  State& state = *g_state;
  Lock lock;
  uint64_t epoch = state.tree.epoch();
  sync_with_ancestors();
  if (t_log && &own_log()->recording() != state.recording.get()) {
    release_log(pthread_getspecific(state.log_owner));
    pthread_setspecific(state.log_owner, nullptr);
  }
  if (!state.recording) {
    g_gate.idle_epoch = epoch;
    return nullptr;
  }
  if (!t_log) {
    auto* holder = new std::shared_ptr<ThreadLog>(state.recording->open_log());
    pthread_setspecific(state.log_owner, holder);
    t_log = holder->get();
  }
  t_log->epoch = epoch;
  own_log()->leave_fast_path();
  return own_log();
} catch (const std::bad_alloc&) {
  Lock lock;
  if (g_state->recording) g_state->recording->note_failure(ENOMEM);
  return nullptr;
}

std::shared_ptr<Recording> start(const Request& request) {
  State& state = *g_state;
  Lock lock;
  if (state.recording && !state.followed) throw AlreadyRecording();
  PublishedSettings published{};
  copy_text(published.folder, request.children_folder);
  copy_text(published.settings, request.settings);
  published.options = request.options;
  published.records_children = request.records_children;
  published.folder_is_temporary = request.folder.empty();
  stop_following();

  published.run = Run::begin();
  std::string path = request.folder.empty() ? "" : capture_path(request.folder, published.run.id);
  state.recording = std::make_shared<Recording>(request.options, published.run, path, false,
                                                samples_path(published, path));
  if (!request.children_folder.empty() && state.tree.publish_settings(published)) {
    state.recording->join_budget(state.tree.child_counts_of(published.run.id)->bytes);
  }
  state.tree.announce_change();
  return state.recording;
}

std::optional<Contents> stop(Recording& recording) {
  State& state = *g_state;
  Lock lock;
  if (!is_ours(recording)) return std::nullopt;
  state.tree.withdraw_settings();
  state.tree.announce_change();
  return std::exchange(state.recording, nullptr)->close();
}

std::optional<Contents> snapshot(Recording& recording) {
  Lock lock;
  return is_ours(recording) ? std::optional(recording.snapshot()) : std::nullopt;
}

void set_paused(Recording& recording, bool paused) {
  Lock lock;
  recording.set_paused(paused);
  g_state->tree.announce_change();
}

void give_record_ids(bool wanted) {
  Lock lock;
  record_ids::g_wanted = wanted;
  g_state->tree.announce_change();
}

std::shared_ptr<Recording> active() {
  Lock lock;
  sync_with_ancestors();
  return g_state->recording;
}

std::optional<std::string> followed_settings() {
  Lock lock;
  sync_with_ancestors();
  return g_state->followed ? std::optional<std::string>(g_state->followed->settings) : std::nullopt;
}

ChildCounts* child_counts(const Recording& recording) {
  Lock lock;
  return g_state->tree.child_counts_of(recording.run());
}

SamplerStatus* sampler_status(const Recording& recording) {
  Lock lock;
  return g_state->tree.sampler_of(recording.run());
}

void enrol_with_sampler(const Enrolment& enrolment) {
  Lock lock;
  g_state->tree.enrol(enrolment);
}

void wake_sampler() {
  Lock lock;
  g_state->tree.wake_samplers();
}

std::string process_tree_address() {
  Lock lock;
  return g_state->tree.address();
}

bool join_process_tree(const std::string& address) {
  State& state = *g_state;
  Lock lock;
  if (state.recording && !state.followed) return false;
  if (!state.tree.join(address)) return false;
  g_gate.epoch = &state.tree.epoch();
  state.tree.announce_change();
  return true;
}

void resume_after_fork() {
  State& state = *g_state;
  Lock lock;
  if (!std::exchange(state.just_forked, false)) return;
  if (state.inherited) std::exchange(state.inherited, nullptr)->abandon();
  state.tree.become_forked_child();
  g_gate.idle_epoch = 0;
}

}  // namespace tickline::recorder
