// The process's one recorder: which recording is active, and each thread's way to its log.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "core/family.h"
#include "core/recording.h"
#include "core/thread_log.h"

namespace tickline::recorder {

// Each thread compares the family's epoch with the one in which it last looked. While they are
// equal, nothing has started or stopped, and it needs no lock.
struct Gate {
  std::atomic<const std::atomic<uint64_t>*> epoch;
  std::atomic<uint64_t> idle_epoch;  // an epoch in which this process is known not to record
};

inline constinit std::atomic<uint64_t> g_epoch_before_setup{0};
inline constinit Gate g_gate{&g_epoch_before_setup, 0};
inline constinit thread_local ThreadLog* t_log = nullptr;

[[gnu::noinline]] ThreadLog* attach_slow() noexcept;

// This thread's log, or null if nothing records. It stays valid until this thread asks again.
// A caller that has kept the address of its t_log saves the search for thread-local storage.
[[gnu::always_inline]] inline ThreadLog* thread_log(ThreadLog* const* own = nullptr) noexcept {
  uint64_t epoch = g_gate.epoch.load(std::memory_order_acquire)->load(std::memory_order_relaxed);
  if (epoch == g_gate.idle_epoch.load(std::memory_order_relaxed)) return nullptr;
  ThreadLog* log = own ? *own : t_log;
  return log && log->epoch == epoch ? log : attach_slow();
}

struct AlreadyRecording : std::runtime_error {
  AlreadyRecording() : std::runtime_error("a recording is already active") {}
};

struct Request {
  RecordingOptions options;
  std::string folder;           // empty: record into memory
  std::string children_folder;  // empty: leave child processes out
  std::string settings;         // handed to the children
};

// Call once, before anything else. `on_following_changed` runs, on any thread,
// when this process starts or stops recording for an ancestor.
void set_up(void (*on_following_changed)() = nullptr);

// Any thread may call these while others write. A recording of our own replaces an ancestor's.
// `start` throws AlreadyRecording, or std::system_error if the folder cannot be written.
std::shared_ptr<Recording> start(const Request& request);
std::optional<Contents> stop(Recording& recording);
std::optional<Contents> snapshot(Recording& recording);
void set_paused(Recording& recording, bool paused);

// While on, each span that begins in this process gets a "Record function id".
void give_record_ids(bool wanted);

// The active recording, whether our own or an ancestor's.
std::shared_ptr<Recording> active();

// The settings of the ancestor that this process records for.
std::optional<std::string> followed_settings();

// Null if its run has ended, or is not offered to children.
Tally* children_of(const Recording& recording);

std::string family_address();
bool join_family(const std::string& address);

// A forked child records nothing until it calls this, which one that goes on to exec never does.
void resume_after_fork();

}  // namespace tickline::recorder
