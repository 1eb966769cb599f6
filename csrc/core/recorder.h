// The process-wide recorder. It knows which recording is active, and finds each thread's log.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include "core/process_tree.h"
#include "core/recording.h"
#include "core/thread_log.h"

namespace tickline::recorder {

// For every event, a thread compares the process tree's epoch with the value that it saw last.
// While they are equal, no recording has started or stopped, and the thread needs no lock.
struct Gate {
  std::atomic<const std::atomic<uint64_t>*> epoch;
  std::atomic<uint64_t> idle_epoch;  // an epoch during which this process was not recording
};

inline constinit std::atomic<uint64_t> g_epoch_before_setup{0};
inline constinit Gate g_gate{&g_epoch_before_setup, 0};
inline constinit thread_local tickline_cursor* t_log = nullptr;

[[gnu::noinline]] ThreadLog* attach_slow() noexcept;

// Returns this thread's log, or null if nothing is being recorded. The pointer is valid until this
// thread calls again. A caller that has saved the address of its `t_log` can pass it as `own`, to
// avoid the cost of looking up thread-local storage.
[[gnu::always_inline]] inline ThreadLog* thread_log(tickline_thread own = nullptr) noexcept {
  uint64_t epoch = g_gate.epoch.load(std::memory_order_acquire)->load(std::memory_order_relaxed);
  if (epoch == g_gate.idle_epoch.load(std::memory_order_relaxed)) return nullptr;
  auto* log = static_cast<ThreadLog*>(own ? *own : t_log);
  return log && log->epoch == epoch ? log : attach_slow();
}

struct AlreadyRecording : std::runtime_error {
  AlreadyRecording() : std::runtime_error("a recording is already active") {}
};

struct Request {
  RecordingOptions options;
  std::string folder;            // if empty, record into memory
  std::string children_folder;   // for the files of child processes and of the sampler, if any
  std::string settings;          // published for the children's Python layer
  bool records_children = true;  // if there is a folder for them
};

// Call once, before anything else. `on_following_changed` is called, on any thread, when this
// process starts or stops following, which means recording for an ancestor's profile.
void set_up(void (*on_following_changed)() = nullptr);

// Any thread may call these while others are writing. Starting a recording stops any that this
// process was making for an ancestor. `start` throws AlreadyRecording, or std::system_error if the
// folder cannot be written.
std::shared_ptr<Recording> start(const Request& request);
std::optional<Contents> stop(Recording& recording);
std::optional<Contents> snapshot(Recording& recording);
void set_paused(Recording& recording, bool paused);

// While on, each span that begins in this process gets a "Record function id".
void give_record_ids(bool wanted);

// Returns the active recording, whether this process started it or is following an ancestor.
std::shared_ptr<Recording> active();

// Returns the settings of the ancestor that this process is following, if any.
std::optional<std::string> followed_settings();

// Returns null if the recording's run has ended, or was not published to child processes.
ChildCounts* child_counts(const Recording& recording);

// Likewise.
SamplerStatus* sampler_status(const Recording& recording);
void enrol_with_sampler(const Enrolment& enrolment);
void wake_sampler();

std::string process_tree_address();
bool join_process_tree(const std::string& address);

// A forked child records nothing until it calls this. A child that only goes on to exec never calls
// it.
void resume_after_fork();

}  // namespace tickline::recorder
