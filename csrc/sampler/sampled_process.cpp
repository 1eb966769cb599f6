#include "sampler/sampled_process.h"

#include <algorithm>
#include <cerrno>
#include <unordered_map>

namespace tickline::sampler {
namespace {

constexpr size_t kMostThreads = 1 << 14;

// An idle thread's sample is repeated this often, so that a flight recorder keeps it. The list of
// threads is read again as often, in case it was torn.
constexpr int64_t kRefreshNs = 1'000'000'000;

}  // namespace

SampledProcess::SampledProcess(const Enrolment& enrolment, std::unique_ptr<Subject> subject,
                               std::unique_ptr<SampleWriter> writer)
    : enrolment_(enrolment),
      subject_(std::move(subject)),
      layout_(subject_->layout),
      memory_(enrolment.pid),
      writer_(std::move(writer)),
      stacks_(memory_, *subject_),
      causes_(memory_, layout_) {}

SampledProcess::Status SampledProcess::sample() {
  Subject::Live live;
  if (!memory_.read(enrolment_.address, &live, sizeof live)) {
    return errno == ESRCH || errno == EFAULT ? Status::kEnded : Status::kUnreadable;
  }
  if (live.token != enrolment_.token || live.pause_changes % 2) {
    for (Thread& thread : threads_) end(thread);
    return live.token == enrolment_.token ? Status::kSampled : Status::kEnded;
  }
  int64_t now_ns = clock::nanoseconds(CLOCK_MONOTONIC);
  writer_->begin_round();
  list_threads(memory_.word(layout_.first_thread), now_ns);
  for (Thread& thread : threads_) sample(thread, live, now_ns);
  return Status::kSampled;
}

void SampledProcess::end_finished_threads(uint32_t stopping_tid) {
  listed_at_ns_ = 0;
  list_threads(memory_.word(layout_.first_thread), clock::nanoseconds(CLOCK_MONOTONIC));
  for (Thread& thread : threads_) {
    if (thread.tid == stopping_tid) end(thread);
  }
}

// A new thread goes to the front of the interpreter's list, so the front shows whether there is
// one.
void SampledProcess::list_threads(Address newest, int64_t now_ns) {
  bool is_same = !threads_.empty() && threads_[0].address == newest &&
                 threads_[0].id == memory_.word(newest + layout_.thread.id);
  if (is_same && now_ns - listed_at_ns_ < kRefreshNs) return;
  listed_at_ns_ = now_ns;

  std::unordered_map<uint64_t, Thread> known;
  for (Thread& thread : threads_) known.emplace(thread.id, std::move(thread));
  threads_.clear();
  Address address = newest;
  while (address && threads_.size() < kMostThreads) {
    Copy state = state_at(address);
    uint64_t id = state.at(layout_.thread.id);
    // Ids count from 1 and are never reused, so only a torn list can repeat one or have none.
    if (id == 0 || (!threads_.empty() && id == threads_[0].id)) break;
    auto entry = known.extract(id);
    threads_.push_back(entry ? std::move(entry.mapped()) : Thread{address, id});
    threads_.back().address = address;
    address = state.at(layout_.thread.next);
  }
  if (address) listed_at_ns_ = 0;
  for (auto& [id, thread] : known) {
    if (address) {
      threads_.push_back(std::move(thread));  // it may lie beyond the tear
    } else {
      end(thread);
    }
  }
}

void SampledProcess::sample(Thread& thread, const Subject::Live& live, int64_t now_ns) {
  if (!thread.latest && !find_tid(thread)) return;
  ThreadProbe::Reading reading = thread.probe->read();
  Ticks ticks = clock::now();
  if (thread.latest && !reading.has_run) {
    thread.latest->fields.ticks = ticks;
    if (now_ns - thread.written_at_ns > kRefreshNs) write(thread, now_ns);
    return;
  }

  bool holds_gil = !reading.blocked_in && gil_holder() == thread.address;
  Copy state = state_at(thread.address);
  bool is_same_thread =
      state.at(layout_.thread.id) == thread.id && state.at(layout_.thread.tid) == thread.tid;
  std::optional<Stack> stack;
  if (is_same_thread)
    stack = stacks_.read(state, !reading.blocked_in, live.current_tasks, thread.loop.iterator);
  if (!stack || has_paused_or_left_since(live)) return end(thread);

  StoredSample fields{ticks, thread.tid,
                      reading.lacks_core ? ThreadState::kCore : ThreadState::kRunning};
  if (reading.blocked_in)
    fields.state = causes_.of(*reading.blocked_in, *stack, thread.tid, now_ns);
  fields.holds_gil = holds_gil;
  fields.turns = count_turns(thread.loop, stack->loop);
  uint64_t context_version = state.at(layout_.thread.context_version);
  fields.has_switched = std::exchange(thread.context_version, context_version) != context_version;
  thread.latest = writer_->encode(fields, *stack);
  thread.latest->fields.state =
      thread.short_waits.correct(fields.state, thread.latest->stack, reading.since_last);
  write(thread, now_ns);
}

// Returns the address of a thread's state, or 0 if the GIL is free.
Address SampledProcess::gil_holder() const {
  Copy gil = memory_.copy(layout_.gil_begin, layout_.gil_end - layout_.gil_begin);
  return gil.at<int32_t>(layout_.gil.locked) > 0 ? gil.at(layout_.gil.last_holder) : 0;
}

// The sampler may lose its core in the middle of a round, while the program goes on.
bool SampledProcess::has_paused_or_left_since(const Subject::Live& before) const {
  Subject::Live now;
  return !memory_.read(enrolment_.address, &now, sizeof now) || now.token != before.token ||
         now.pause_changes != before.pause_changes;
}

// Returns false if the thread has ended or has not begun. Until it begins, Python 3.11 gives its
// state the tid of the thread that made it.
bool SampledProcess::find_tid(Thread& thread) {
  Copy state = state_at(thread.address);
  auto tid = static_cast<uint32_t>(state.at(layout_.thread.tid));
  if (state.at(layout_.thread.id) != thread.id || tid == 0 || !state.at(layout_.thread.chunk))
    return false;
  auto has_tid = [&](const Thread& other) { return other.latest && other.tid == tid; };
  if (std::ranges::any_of(threads_, has_tid)) return false;
  if (std::exchange(thread.tid, tid) != tid) {
    thread.probe = std::make_unique<ThreadProbe>("/proc/" + std::to_string(pid()) + "/task/" +
                                                 std::to_string(tid));
  }
  return true;
}

void SampledProcess::write(Thread& thread, int64_t now_ns) {
  writer_->write(*thread.latest);
  thread.latest->fields.has_switched = false;
  thread.latest->fields.turns = 0;
  thread.written_at_ns = now_ns;
}

void SampledProcess::end(Thread& thread) {
  if (std::exchange(thread.latest, std::nullopt))
    writer_->write({{clock::now(), thread.tid, ThreadState::kGone}});
}

}  // namespace tickline::sampler
