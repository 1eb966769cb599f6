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

namespace tickline::recorder {
namespace {

struct State {
  Family family;
  std::shared_ptr<Recording> recording;
  std::optional<Offer> followed;  // set if `recording` is an ancestor's
  uint64_t refused_run = 0;       // an offer whose folder could not be written
  bool just_forked = false;
  bool following_changed = false;
  std::shared_ptr<Recording> inherited;
  pthread_key_t log_owner;  // holds each thread's std::shared_ptr<ThreadLog>*
  void (*on_following_changed)() = nullptr;
};

State* g_state;  // never destroyed: daemon threads may record while the process exits

std::string capture_path(const std::string& folder, uint64_t run) {
  char name[64];
  std::snprintf(name, sizeof name, "/%016" PRIx64 "-%d-%08" PRIx32 ".tickline", run, getpid(),
                static_cast<uint32_t>(platform::random_id()));
  return folder + name;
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

// Holds the mutex. The news waits until it is free, since telling Python can wait for its locks.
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

void follow(const Offer& offer) {
  State& state = *g_state;
  if (offer.folder_is_temporary) mkdir(offer.folder, 0700);
  std::string path = capture_path(offer.folder, offer.run.id);
  clock::g_source = offer.run.clock;
  Tally* tally = state.family.tally_of(offer.run.id);
  try {
    state.recording = std::make_shared<Recording>(offer.options, offer.run, path, true);
    state.followed = offer;
    state.following_changed = true;
    if (tally) ++tally->joined;
  } catch (const std::system_error& error) {
    state.refused_run = offer.run.id;
    if (tally) tally->cause = error.code().value(), ++tally->refused;
  }
  // The parent may have stopped and cleaned up just before our file appeared.
  std::optional<Offer> still = state.family.offer_to_us();
  if (still && still->run.id == offer.run.id) return;
  stop_following();
  unlink(path.c_str());
  if (offer.folder_is_temporary) rmdir(offer.folder);
}

// Brings `recording` up to date with what the ancestors offer.
void look_to_ancestors() {
  State& state = *g_state;
  if (state.just_forked || (state.recording && !state.followed)) return;
  std::optional<Offer> offer = state.family.offer_to_us();
  if (offer && state.followed && offer->run.id == state.followed->run.id) return;
  stop_following();
  if (offer && offer->run.id != state.refused_run) follow(*offer);
}

void after_fork_in_child() {
  State& state = *g_state;
  state.just_forked = true;
  record_ids::g_wanted = false;  // the execution trace is the parent's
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
  g_gate.epoch = &g_state->family.epoch();
  pthread_key_create(&g_state->log_owner, on_thread_exit);
  pthread_atfork([] { recorder_mutex().lock(); }, [] { recorder_mutex().unlock(); },
                 after_fork_in_child);
}

ThreadLog* attach_slow() noexcept try {
  State& state = *g_state;
  Lock lock;
  uint64_t epoch = state.family.epoch();
  look_to_ancestors();
  if (t_log && &t_log->recording() != state.recording.get()) {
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
  t_log->leave_fast_path();
  return t_log;
} catch (const std::bad_alloc&) {
  Lock lock;
  if (g_state->recording) g_state->recording->note_failure(ENOMEM);
  return nullptr;
}

std::shared_ptr<Recording> start(const Request& request) {
  State& state = *g_state;
  Lock lock;
  if (state.recording && !state.followed) throw AlreadyRecording();
  Offer offer{};
  copy_text(offer.folder, request.children_folder);
  copy_text(offer.settings, request.settings);
  offer.options = request.options;
  offer.folder_is_temporary = request.folder.empty();
  stop_following();

  offer.run = Run::begin();
  std::string path = request.folder.empty() ? "" : capture_path(request.folder, offer.run.id);
  state.recording = std::make_shared<Recording>(request.options, offer.run, path, false);
  if (!request.children_folder.empty()) state.family.make_offer(offer);
  state.family.announce_change();
  return state.recording;
}

std::optional<Contents> stop(Recording& recording) {
  State& state = *g_state;
  Lock lock;
  if (!is_ours(recording)) return std::nullopt;
  state.family.withdraw_offer();
  state.family.announce_change();
  return std::exchange(state.recording, nullptr)->close();
}

std::optional<Contents> snapshot(Recording& recording) {
  Lock lock;
  return is_ours(recording) ? std::optional(recording.snapshot()) : std::nullopt;
}

void set_paused(Recording& recording, bool paused) {
  Lock lock;
  recording.set_paused(paused);
  g_state->family.announce_change();
}

void give_record_ids(bool wanted) {
  Lock lock;
  record_ids::g_wanted = wanted;
  g_state->family.announce_change();
}

std::shared_ptr<Recording> active() {
  Lock lock;
  look_to_ancestors();
  return g_state->recording;
}

std::optional<std::string> followed_settings() {
  Lock lock;
  look_to_ancestors();
  return g_state->followed ? std::optional<std::string>(g_state->followed->settings) : std::nullopt;
}

Tally* children_of(const Recording& recording) {
  Lock lock;
  return g_state->family.tally_of(recording.run());
}

std::string family_address() {
  Lock lock;
  return g_state->family.address();
}

bool join_family(const std::string& address) {
  State& state = *g_state;
  Lock lock;
  if (state.recording && !state.followed) return false;
  if (!state.family.join(address)) return false;
  g_gate.epoch = &state.family.epoch();
  state.family.announce_change();
  return true;
}

void resume_after_fork() {
  State& state = *g_state;
  Lock lock;
  if (!std::exchange(state.just_forked, false)) return;
  if (state.inherited) std::exchange(state.inherited, nullptr)->abandon();
  state.family.become_forked_child();
  g_gate.idle_epoch = 0;
}

}  // namespace tickline::recorder
