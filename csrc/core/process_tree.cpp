#include "core/process_tree.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <tuple>
#include <utility>

#include "core/platform.h"

namespace tickline {
namespace {

constexpr size_t kSlots = 192;

// More processes than can start between two rounds of a sampler.
constexpr size_t kEnrolments = 1024;

// Increase this when ControlBlock changes, because a child may run another release of tickline.
constexpr uint64_t kLayoutVersion = 4;

bool has_exited(int32_t pid) { return kill(pid, 0) != 0 && errno == ESRCH; }

}  // namespace

struct ProcessTree::ControlBlock {
  uint64_t token;  // a random id for this block, plus kLayoutVersion
  std::atomic<uint64_t> epoch;
  clock::Calibration calibration;
  std::atomic<int32_t> owners[kSlots];  // a process claims a slot by storing its pid here
  std::atomic<uint64_t> runs[kSlots];   // stored last; nonzero once the settings are complete
  ChildCounts child_counts[kSlots];
  SamplerStatus samplers[kSlots];
  std::atomic<uint32_t> doorbell;
  std::atomic<uint64_t> enrolment_count;
  struct {
    std::atomic<uint64_t> number;  // stored last; counts from 1
    Enrolment enrolment;
  } enrolments[kEnrolments];  // a ring
  PublishedSettings published[kSlots];
};

ProcessTree::ProcessTree()
    : file_(std::make_unique<OwnFile>(platform::memory_file(sizeof(ControlBlock)))),
      member_id_(platform::random_id()) {
  pages_ = Pages::shared(file_->descriptor(), 0, sizeof(ControlBlock));
  if (!pages_) throw std::bad_alloc();
  block().token = platform::random_id() + kLayoutVersion;
  // Start at a random value, so that an epoch which a thread saw before join() does not recur.
  block().epoch = (platform::random_id() >> 1) + 1;
  clock::use(*new (&block().calibration) clock::Calibration);
}

ProcessTree::ControlBlock& ProcessTree::block() const {
  return *reinterpret_cast<ControlBlock*>(pages_->data());
}

const std::atomic<uint64_t>& ProcessTree::epoch() const { return block().epoch; }

void ProcessTree::announce_change() { ++block().epoch; }

bool ProcessTree::publish_settings(PublishedSettings published) {
  published.publisher = member_id_;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    int32_t owner = block().owners[slot];
    if (owner != 0 && !has_exited(owner)) continue;
    if (!block().owners[slot].compare_exchange_strong(owner, getpid())) continue;
    block().runs[slot] = 0;
    block().published[slot] = published;
    ChildCounts& counts = block().child_counts[slot];
    counts.joined = counts.evicted = counts.refused = 0;
    counts.bytes = 0;
    new (&block().samplers[slot]) SamplerStatus{};
    block().runs[slot] = published.run.id;
    slot_ = slot;
    return true;
  }
  return false;
}

void ProcessTree::withdraw_settings() {
  if (!slot_) return;
  block().runs[*slot_] = 0;
  if (block().samplers[*slot_].pid) wake_samplers();
  block().owners[*slot_] = 0;
  slot_.reset();
}

std::optional<PublishedSettings> ProcessTree::settings_of_nearest_ancestor() const {
  for (auto ancestor = ancestors_.rbegin(); ancestor != ancestors_.rend(); ++ancestor) {
    for (size_t slot = 0; slot < kSlots; ++slot) {
      uint64_t run = block().runs[slot];
      if (run == 0 || block().published[slot].publisher != *ancestor) continue;
      std::optional<PublishedSettings> published = settings_of(run);
      if (published && published->records_children) return published;
    }
  }
  return std::nullopt;
}

std::optional<size_t> ProcessTree::slot_of(uint64_t run) const {
  for (size_t slot = 0; slot < kSlots; ++slot) {
    if (block().runs[slot] == run) return slot;
  }
  return std::nullopt;
}

std::optional<PublishedSettings> ProcessTree::settings_of(uint64_t run) const {
  std::optional<size_t> slot = slot_of(run);
  if (!slot) return std::nullopt;
  PublishedSettings published = block().published[*slot];
  // Check that the slot was not reused during the copy. This uses a read-modify-write because the
  // copy cannot be reordered after one.
  if (block().runs[*slot].fetch_add(0) != run || !is_running(run)) return std::nullopt;
  return published;
}

bool ProcessTree::is_running(uint64_t run) const {
  std::optional<size_t> slot = slot_of(run);
  return slot && !has_exited(block().owners[*slot]);
}

ChildCounts* ProcessTree::child_counts_of(uint64_t run) const {
  std::optional<size_t> slot = slot_of(run);
  return slot ? &block().child_counts[*slot] : nullptr;
}

SamplerStatus* ProcessTree::sampler_of(uint64_t run) const {
  std::optional<size_t> slot = slot_of(run);
  return slot ? &block().samplers[*slot] : nullptr;
}

void ProcessTree::enrol(const Enrolment& enrolment) {
  uint64_t index = block().enrolment_count++;
  auto& entry = block().enrolments[index % kEnrolments];
  entry.enrolment = enrolment;
  entry.number = index + 1;
}

std::vector<Enrolment> ProcessTree::enrolments_from(uint64_t& next) const {
  std::vector<Enrolment> found;
  uint64_t count = block().enrolment_count;
  for (next = std::max(next, count - std::min(count, kEnrolments)); next < count; ++next) {
    auto& entry = block().enrolments[next % kEnrolments];
    if (entry.number == next + 1) {
      found.push_back(entry.enrolment);
    } else if (count - next < kEnrolments / 2) {
      break;  // it is still being written, unless its process was killed, so try again later
    }
  }
  return found;
}

const std::atomic<uint32_t>& ProcessTree::doorbell() const { return block().doorbell; }

void ProcessTree::wake_samplers() {
  ++block().doorbell;
  platform::wake_all(block().doorbell);
}

std::string ProcessTree::address() const {
  std::string address = platform::path_of_open_file(file_->descriptor());
  if (address.empty()) return {};
  auto append = [&](uint64_t number) { address.append(" ").append(std::to_string(number)); };
  append(block().token - kLayoutVersion);
  for (uint64_t ancestor : ancestors_) append(ancestor);
  append(member_id_);
  return address;
}

bool ProcessTree::join(const std::string& address) {
  size_t space = address.find(' ');
  if (space == address.npos) return false;
  std::vector<uint64_t> numbers;
  for (char* at = const_cast<char*>(&address[space]); *at == ' ';) {
    char* start = at;
    numbers.push_back(std::strtoull(start, &at, 10));
    if (at == start) return false;
  }

  // The parent may have exited and its pid been reused. Check the size before opening the file, and
  // the token before mapping it.
  std::string path = address.substr(0, space);
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || status.st_size != sizeof(ControlBlock)) return false;
  auto file = std::make_unique<OwnFile>(open(path.c_str(), O_RDWR | O_CLOEXEC));
  uint64_t token = 0;
  if (pread(file->descriptor(), &token, sizeof token, 0) <= 0) return false;
  if (token != numbers[0] + kLayoutVersion) return false;
  std::unique_ptr<Pages> pages = Pages::shared(file->descriptor(), 0, sizeof(ControlBlock));
  if (!pages) return false;

  file_ = std::move(file);
  // Leak the old mapping, because another thread may still be reading its epoch.
  std::ignore = pages_.release();
  pages_ = std::move(pages);
  clock::use(block().calibration);
  ancestors_.assign(numbers.begin() + 1, numbers.end());
  return true;
}

void ProcessTree::become_forked_child() {
  ancestors_.push_back(std::exchange(member_id_, platform::random_id()));
  slot_.reset();
}

}  // namespace tickline
