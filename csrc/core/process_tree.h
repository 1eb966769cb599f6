// A process and its descendants share one small mapping, the process tree's control block. A
// process that starts a profile publishes its settings there, and its descendants pick them up.
// This reaches workers that started before the profile, needs no thread, signal or pipe, and never
// makes one process wait for another.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/own_file.h"
#include "core/pages.h"
#include "core/recording.h"

namespace tickline {

// What a descendant needs in order to record its part of a profile.
struct PublishedSettings {
  uint64_t publisher;
  Run run;
  RecordingOptions options;
  bool records_children;     // if false, these settings are published only for the sampler
  bool folder_is_temporary;  // if true, the first process to write there creates the folder
  char folder[2048];
  char settings[1024];  // opaque here; the Python layer writes and reads it
};

// What a run's sampler and its processes tell each other.
struct SamplerStatus {
  std::atomic<int32_t> pid;            // 0 if the run has no sampler
  std::atomic<bool> needs_permission;  // each process must name the sampler as its tracer
  // The profiling process asks the sampler to catch up as it starts and as it stops.
  std::atomic<uint32_t> questions, answers, asking_tid;
  std::atomic<uint32_t> unreadable;  // processes whose memory the system withheld
  std::atomic<uint32_t> unwritable;  // processes whose samples have no file
  std::atomic<int32_t> cause;        // the errno of the latest such failure
};

// A process's request to be sampled. `address` is that of its sampler::Subject.
struct Enrolment {
  uint64_t run, address, token;
  int32_t pid;
};

// Counts what happened to the children that tried to record for a profile.
struct ChildCounts {
  std::atomic<uint64_t> joined, evicted;  // files created, and files deleted to make room
  std::atomic<uint64_t> refused;          // children that could not create their file
  std::atomic<int32_t> cause;             // the errno of the latest such failure
  std::atomic<int64_t> bytes;             // in the blocks of all the run's processes
};

// This process's view of the control block. Hold the recorder's mutex for every call.
class ProcessTree {
 public:
  ProcessTree();

  // Changes whenever any process in the tree starts or stops recording. It is never 0.
  const std::atomic<uint64_t>& epoch() const;
  void announce_change();

  // Returns false if too many processes in the tree are recording at once.
  bool publish_settings(PublishedSettings published);
  void withdraw_settings();

  // Returns nothing if no ancestor has published settings.
  std::optional<PublishedSettings> settings_of_nearest_ancestor() const;

  // Returns null once that run's settings have been withdrawn.
  ChildCounts* child_counts_of(uint64_t run) const;

  SamplerStatus* sampler_of(uint64_t run) const;  // likewise

  // Returns nothing once that run has stopped, or its process has ended.
  std::optional<PublishedSettings> settings_of(uint64_t run) const;
  bool is_running(uint64_t run) const;

  void enrol(const Enrolment& enrolment);

  // Returns the enrolments of every run from number `next` on, and advances `next`.
  std::vector<Enrolment> enrolments_from(uint64_t& next) const;

  // Samplers sleep on this word, so that wake_samplers() can wake them early.
  const std::atomic<uint32_t>& doorbell() const;
  void wake_samplers();

  // The string that a spawned child passes to join(). A forked child inherits the mapping instead.
  // It is empty if no other process can open the control block.
  std::string address() const;
  bool join(const std::string& address);

  void become_forked_child();

 private:
  struct ControlBlock;

  ControlBlock& block() const;
  std::optional<size_t> slot_of(uint64_t run) const;

  std::unique_ptr<OwnFile> file_;
  std::unique_ptr<Pages> pages_;
  uint64_t member_id_;
  std::vector<uint64_t> ancestors_;  // their member ids, with the parent last
  std::optional<size_t> slot_;
};

}  // namespace tickline
