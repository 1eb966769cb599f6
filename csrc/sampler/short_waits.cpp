#include "sampler/short_waits.h"

#include <algorithm>

namespace tickline::sampler {
namespace {

using enum ThreadState;

// A thread with fewer turns on a core between two samples has no short waits. Its CPU time can also
// be stale, since the kernel may update that only when a turn ends.
constexpr int64_t kFewestTurns = 3;

// The excess is bounded, so that an old error does not change the samples of much later work.
constexpr int64_t kMostExcessNs = 100'000'000;

// Each sample of a wait lets only a few others be changed, so that a call which rarely blocks is
// still shown as running. If those are too few and the excess grows, a sighting lets as many be
// changed as the excess stands for. A short sleep needs that, because it is rarely seen: the kernel
// ends it when the sampler's timer fires within the sleep's timer slack.
constexpr int64_t kSamplesPerSighting = 4, kMostSamples = 32;

constexpr size_t kMostStacks = 256;

bool is_ready(ThreadState state) { return state == kRunning || state == kCore; }

}  // namespace

ThreadState ShortWaits::correct(ThreadState seen, NameId stack,
                                const ThreadProbe::Interval& since_last) {
  ThreadState state = seen;
  if (since_last.turns >= kFewestTurns) {
    excess_ns_ += (was_ready_ ? since_last.length_ns : 0) - since_last.ready_ns;
    excess_ns_ = std::clamp(excess_ns_, -kMostExcessNs, kMostExcessNs);
    if (!is_ready(seen)) remember(seen, stack, excess_ns_ / since_last.length_ns);
    if (seen == kRunning && excess_ns_ > since_last.length_ns) state = take_wait_on(stack);
  }
  was_ready_ = is_ready(state);
  return state;
}

void ShortWaits::remember(ThreadState state, NameId stack, int64_t excess_samples) {
  if (stack == kNoName) return;
  if (waits_.size() >= kMostStacks) waits_.clear();
  Wait& wait = waits_[stack];
  int64_t allowed = wait.more_samples + std::max(kSamplesPerSighting, excess_samples);
  wait = {state, std::min(allowed, kMostSamples)};
}

ThreadState ShortWaits::take_wait_on(NameId stack) {
  auto found = waits_.find(stack);
  if (found == waits_.end() || found->second.more_samples == 0) return kRunning;
  --found->second.more_samples;
  return found->second.state;
}

}  // namespace tickline::sampler
