#include "bindings/recorder/call_budget.h"

#include <Python.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "core/json_text.h"
#include "core/recording.h"

namespace tickline::bindings::call_budget {
namespace {

// benchmarks/budget.py chose these.
constexpr size_t kWindowCalls = 512;     // between two decisions
constexpr uint32_t kFewestCalls = 12;    // before a function may be muted
constexpr double kFirstCreditNs = 50e6;  // the run starts with the budget of this much time
constexpr double kMostCreditNs = 250e6;  // and saves up that of no more than this
constexpr double kDisablingNs = 1500;    // for the interpreter to change one instruction twice
constexpr double kShortestRetryNs = 200e6;
constexpr double kRetryShare = 0.15;  // of the budget, for trying muted functions again
// A function is never muted if its calls are so long that this many of them, one inside the other,
// would still fit the budget.
constexpr double kAffordableDepth = 20;

constexpr NameId kMostNames = 1 << 20;  // functions with later names are never muted
constexpr Ticks kNever = std::numeric_limits<Ticks>::max();

// A value that threads share without ordering, and change without a locked instruction.
template <class T>
class Loose {
 public:
  operator T() const { return __atomic_load_n(&value_, __ATOMIC_RELAXED); }
  void operator=(T value) { __atomic_store_n(&value_, value, __ATOMIC_RELAXED); }
  void operator+=(T more) { *this = *this + more; }

 private:
  T value_;
};

struct Usage {
  Loose<uint64_t> ticks;  // these two count from the last time that functions were unmuted
  Loose<uint32_t> calls;
  int32_t open;  // recorded calls that have not ended, on all threads
  Loose<bool> is_muted, is_listed;

  int32_t add_open(int32_t change) {
#ifdef Py_GIL_DISABLED
    return __atomic_add_fetch(&open, change, __ATOMIC_RELAXED);
#else
    return open += change;
#endif
  }
};

struct OpenCall {
  NameId name;
  TrackId track;
  Ticks start;
};

struct ThreadCalls {
  uint32_t recording = 0;
  std::vector<OpenCall> open;
};

struct Budget {
  // Indexed by name. Only the pages that are used take memory.
  Usage* const usage = static_cast<Usage*>(std::calloc(kMostNames, sizeof(Usage)));
  Loose<NameId> window[kWindowCalls] = {};
  Loose<size_t> calls_in_window{};
  Loose<size_t> disabled{};
  Loose<Ticks> unmute_at{};
  Loose<uint32_t> recording{};

  // This guards the rest. Nothing calls Python under it, so no thread holds it during a fork.
  std::mutex mutex;
  double share = 0, call_ns = 0;
  double credit_ns = 0;  // what recording may still cost; negative if it has cost too much
  clock::Anchor first{}, decided{}, unmuted{};
  std::unordered_map<NameId, std::string> names;
  size_t muted_count = 0;
};

Budget* g_budget;  // never destroyed, since threads outlive main()
thread_local ThreadCalls t_calls;

clock::Anchor read_clocks() { return {clock::now(), clock::nanoseconds(CLOCK_MONOTONIC)}; }

Usage* usage_of(NameId name) {
  return name < kMostNames && g_budget->usage ? &g_budget->usage[name] : nullptr;
}

void start_afresh(Budget& budget, uint32_t recording) {
  std::lock_guard lock(budget.mutex);
  if (budget.recording == recording) return;
  // A forked child inherits the events that its parent turned off.
  budget.unmute_at = budget.muted_count > 0 ? 0 : kNever;
  for (const auto& [name, text] : budget.names) {
    Usage& usage = budget.usage[name];
    usage.ticks = 0, usage.calls = 0, usage.is_muted = false, usage.is_listed = false;
    usage.add_open(-usage.add_open(0));
  }
  budget.names.clear();
  budget.calls_in_window = 0, budget.disabled = 0, budget.muted_count = 0;
  budget.credit_ns = budget.share * kFirstCreditNs;
  budget.first = budget.decided = budget.unmuted = read_clocks();
  budget.recording = recording;
}

struct Candidate {
  NameId name;
  size_t calls;  // in the window
  double mean_ns;

  double nuisance() const { return static_cast<double>(calls) / (mean_ns + 1); }
};

std::vector<Candidate> candidates_in_window(Budget& budget, double ns_per_tick) {
  std::vector<NameId> names(std::begin(budget.window), std::end(budget.window));
  std::ranges::sort(names);
  std::vector<Candidate> found;
  for (auto at = names.begin(), next = at; at != names.end(); at = next) {
    next = std::upper_bound(at, names.end(), *at);
    Usage& usage = budget.usage[*at];
    if (usage.is_muted || usage.calls < kFewestCalls || !budget.names.contains(*at)) continue;
    double mean_ns = static_cast<double>(usage.ticks) * ns_per_tick / std::max(1u, +usage.calls);
    if (mean_ns * budget.share < kAffordableDepth * budget.call_ns) {
      found.push_back({*at, static_cast<size_t>(next - at), mean_ns});
    }
  }
  std::ranges::sort(found, std::greater(), &Candidate::nuisance);
  return found;
}

// A function is muted only once the recording says so, or its row would pass for complete.
void mute(Budget& budget, Recording& recording, std::span<const Candidate> chosen) {
  std::string unlisted;
  for (const Candidate& candidate : chosen) {
    if (budget.usage[candidate.name].is_listed) continue;
    if (!unlisted.empty()) unlisted += ',';
    json::append_string(unlisted, budget.names[candidate.name]);
  }
  bool is_noted = unlisted.empty() || recording.add_fact("{\"muted\":[" + unlisted + "]}");
  for (const Candidate& candidate : chosen) {
    Usage& usage = budget.usage[candidate.name];
    if (!is_noted && !usage.is_listed) continue;
    usage.is_listed = true, usage.is_muted = true;
    ++budget.muted_count;
  }
}

[[gnu::noinline]] void decide(Budget& budget, Recording& recording) try {
  std::unique_lock lock(budget.mutex, std::try_to_lock);
  if (!lock || budget.share == 0) return;
  clock::Anchor now = read_clocks();
  double earned = budget.share * static_cast<double>(now.nanoseconds - budget.decided.nanoseconds);
  double spent = kWindowCalls * budget.call_ns, most = budget.share * kMostCreditNs;
  budget.decided = now;
  budget.credit_ns = std::clamp(budget.credit_ns + earned - spent, -most, most);
  if (budget.credit_ns >= 0 || spent <= earned) return;

  double ns_per_tick = static_cast<double>(now.nanoseconds - budget.first.nanoseconds) /
                       static_cast<double>(std::max<Ticks>(now.ticks - budget.first.ticks, 1));
  std::vector<Candidate> candidates = candidates_in_window(budget, ns_per_tick);
  size_t count = 0;
  for (; count < candidates.size() && spent > earned; ++count) {
    spent -= static_cast<double>(candidates[count].calls) * budget.call_ns;
  }
  mute(budget, recording, std::span(candidates).first(count));
  if (budget.muted_count == 0) return;

  double retry_ns = static_cast<double>(budget.disabled) * kDisablingNs +
                    static_cast<double>(budget.muted_count * kFewestCalls) * budget.call_ns;
  double wait_ns = std::max(kShortestRetryNs, retry_ns / (budget.share * kRetryShare));
  budget.unmute_at =
      budget.unmuted.ticks + static_cast<Ticks>(std::min(wait_ns / ns_per_tick, 1e18));
} catch (const std::bad_alloc&) {
  // Out of memory, so nothing more is muted for now.
}

void push(ThreadLog& log, NameId name, Usage& usage, Ticks start) {
  t_calls.open.push_back({name, log.track(), start});
  usage.add_open(1);
}

// A muted function's later calls have no begins, so its ends cannot be matched to the calls that
// are open. Those are ended early instead, as soon as nothing that is traced lies inside them.
[[gnu::noinline]] bool on_muted(ThreadLog& log, Usage& usage) {
  std::vector<OpenCall>& open = t_calls.open;
  for (size_t at = open.size(); at-- > 0 && usage.add_open(0) > 0;) {
    if (open[at].track != log.track()) continue;
    Usage& innermost = g_budget->usage[open[at].name];
    if (!innermost.is_muted) break;
    log.put(Tag::kEnd, open[at].name);
    innermost.add_open(-1);
    open.erase(open.begin() + at);
  }
  return usage.add_open(0) > 0;
}

}  // namespace

void configure(double share, double call_ns) {
  if (!g_budget) g_budget = new Budget;
  std::lock_guard lock(g_budget->mutex);
  g_budget->share = share;
  g_budget->call_ns = call_ns;
  g_budget->unmute_at = kNever;
  g_budget->muted_count = 0;
  g_budget->recording = 0;
}

bool enter_thread(ThreadLog& log) {
  if (g_budget->recording != log.recording_id()) start_afresh(*g_budget, log.recording_id());
  if (std::exchange(t_calls.recording, log.recording_id()) == log.recording_id()) return false;
  t_calls.open.clear();
  return true;
}

void remember_name(NameId name, std::string text) {
  std::lock_guard lock(g_budget->mutex);
  if (name >= kFirstName && usage_of(name)) g_budget->names.try_emplace(name, std::move(text));
}

bool begin(ThreadLog& log, Tag tag, NameId name) {
  Budget& budget = *g_budget;
  Usage* usage = usage_of(name);
  if (usage && usage->is_muted) {
    on_muted(log, *usage);
    return false;
  }
  if (usage) {
    size_t count = budget.calls_in_window % kWindowCalls;
    budget.window[count] = name;
    budget.calls_in_window = count + 1;
    if (count + 1 == kWindowCalls) decide(budget, log.recording());
    push(log, name, *usage, clock::now());
    usage->calls += 1;
  }
  log.put(tag, name);
  return true;
}

bool end(ThreadLog& log, NameId name) {
  Usage* usage = usage_of(name);
  if (usage && usage->is_muted) return on_muted(log, *usage);
  std::vector<OpenCall>& open = t_calls.open;
  auto call = std::find_if(open.rbegin(), open.rend(), [&](const OpenCall& each) {
    return each.name == name && each.track == log.track();
  });
  // A call that began while its function was muted must not end an outer one.
  if (call != open.rend() || !usage || !usage->is_listed) log.put(Tag::kEnd, name);
  if (call != open.rend()) {
    usage->ticks += clock::now() - call->start;
    usage->add_open(-1);
    open.erase(std::next(call).base());
  }
  return true;
}

void begin_since(ThreadLog& log, NameId name, Ticks since) {
  Usage* usage = usage_of(name);
  if (usage && usage->is_muted) return;
  if (usage) push(log, name, *usage, since);
  log.begin_since(name, since);
}

void count_disabled() { g_budget->disabled += 1; }

bool unmute_if_due() {
  Budget& budget = *g_budget;
  if (budget.unmute_at == kNever || clock::now() < budget.unmute_at) return false;
  std::unique_lock lock(budget.mutex, std::try_to_lock);
  if (!lock) return false;
  for (const auto& [name, text] : budget.names) {
    Usage& usage = budget.usage[name];
    usage.ticks = 0, usage.calls = 0, usage.is_muted = false;
  }
  budget.decided = budget.unmuted = read_clocks();
  // With no credit, the functions that are still too costly are muted again at once.
  budget.credit_ns = 0;
  budget.disabled = 0, budget.muted_count = 0;
  budget.unmute_at = kNever;
  return true;
}

}  // namespace tickline::bindings::call_budget
