// Writes PyTorch's operators straight into tickline's queues, from its RecordFunction callbacks.
//
// This file is compiled on the user's machine against the installed torch, and loaded with ctypes.
// It does not use Python, and reaches the rest of tickline only through tickline_bridge.h.
#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/profiler/util.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_set>

#include "bridge_options.h"
#include "execution_graph.h"
#include "inputs.h"
#include "profiler_slot.h"
#include "thread_state.h"

namespace tickline::bridge {
namespace {

constexpr unsigned kNeedInputs = kShapes | kFlops | kGraph;

std::atomic<unsigned> g_options{0};
std::atomic<bool> g_slot_is_lent{false};
std::mutex g_control;  // guards the state that the exported functions change
// Scopes have a callback of their own, so that switching operators off and on cannot miss one.
at::CallbackHandle g_scopes = at::INVALID_CALLBACK_HANDLE, g_operators = g_scopes;
std::atomic<bool> g_operators_are_on{true};
ExecutionGraph& g_graph = *new ExecutionGraph;  // never destroyed, since threads outlive main()

// The state from begin to end for a scope, which may end on any thread, and for an operator whose
// arguments cannot be cached.
struct Context final : at::ObserverContext {
  bool is_scope = false;
  tickline_async_span scope{};
  std::string graph_line;
};

bool is_scope(const at::RecordFunction& function) {
  return function.scope() == at::RecordScope::USER_SCOPE || function.isAsync();
}

// A collective's own record counts as an operator. While those are off, the scope that launches it
// gets its sizes and group instead.
bool stands_for_collective(const at::RecordFunction& function) {
  return !g_operators_are_on.load(std::memory_order_relaxed) && function.isAsync() &&
         c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PARAM_COMMS_INFO);
}

void note_step_sign(tickline_step_sign sign, uint64_t before) {
  ThreadState* thread = ThreadState::get();
  uint64_t operators = thread ? thread->take_uncounted() : 0;
  g_api->note_step_sign(sign, before, operators, at::sequence_number::peek());
}

// The names that show steps are those of _analysis/names.py.
tickline_async_span begin_scope(const at::RecordFunction& function, std::string_view args) {
  std::string_view name = function.name();
  bool is_fetch = name.starts_with("enumerate(Data"), is_mark = name.starts_with("ProfilerStep#");
  uint64_t before = is_fetch || is_mark ? g_api->ticks() : 0;
  bool is_user_scope = function.scope() == at::RecordScope::USER_SCOPE;
  auto scope = g_api->begin_scope(text_of(name), text_of(args), function.seqNr(), is_user_scope);
  if (before) note_step_sign(is_fetch ? TICKLINE_SIGN_FETCH : TICKLINE_SIGN_MARK, before);
  return scope;
}

void end_scope(const at::RecordFunction& function, tickline_async_span scope) {
  if (function.isAsync()) return g_api->end_detached(scope);
  bool is_update = std::string_view(function.name()).starts_with("Optimizer.step#");
  uint64_t before = is_update ? g_api->ticks() : 0;
  g_api->base->end_async(scope);
  if (is_update) note_step_sign(TICKLINE_SIGN_UPDATE, before);
}

void write_flops(JsonBuffer& out, const at::RecordFunction& function) {
  if (std::ranges::any_of(function.inputs(), lacks_sizes)) return;
  auto sizes = torch::profiler::impl::saveExtraArgs(function);
  if (sizes.empty()) return;
  out.next().raw("\"flops\":").integer(torch::profiler::impl::computeFlops(function.name(), sizes));
}

[[gnu::noinline]] std::string describe(const at::RecordFunction& function, unsigned options,
                                       Context* context) try {
  // Compiled kernels pass their inputs only if this thread's profiler slot is occupied.
  if (options & kShapes && !g_slot_is_lent) ProfilerSlot::occupy_if_vacant();
  JsonBuffer out;
  if (options & kShapes && !function.inputs().empty()) write_inputs(out, function.inputs());
  if (options & kFlops) write_flops(out, function);
  if (int64_t id = options & kGraph ? g_api->next_record_id() : 0) {
    context->graph_line = g_graph.begin(function, id);
    out.next().raw("\"Record function id\":").integer(id);
  }
  if (options & kOverloads) out.next().raw("\"Overload Name\":").string(overload_name(function));
  if (uint64_t thread = function.forwardThreadId()) {
    out.next().raw("\"Fwd thread id\":").integer(thread);
    if (uint32_t tid = ThreadIds::system_id(thread)) out.raw(",\"Fwd tid\":").integer(tid);
  }
  if (is_collective(function) || stands_for_collective(function)) {
    for (const auto& [key, json] : collective_details(function)) {
      out.next().string(key).raw(":").raw(json.empty() ? "null" : json);
    }
  }
  if (options & kShapes) write_keywords(out, keyword_inputs(function));
  return std::string(out.view());
} catch (const std::exception&) {
  return {};
}

[[gnu::noinline]] std::unique_ptr<Context> begin_with_context(const at::RecordFunction& function,
                                                              unsigned options) {
  auto context = std::make_unique<Context>();
  std::string args = describe(function, options, context.get());
  context->is_scope = is_scope(function);
  if (context->is_scope) {
    context->scope = begin_scope(function, args);
  } else if (ThreadState* thread = ThreadState::get()) {
    tickline_cached_text cached{text_of(args)};
    thread->begin(function, *thread->names().of(function), &cached);
  }
  return context;
}

// Formatting an operator's inputs costs more than running the operator, so each distinct set of
// inputs is formatted once and cached.
[[gnu::noinline]] void begin_described(const at::RecordFunction& function, unsigned options,
                                       ThreadState& thread) {
  Signature signature;
  signature.add(options);
  signature.add(function.forwardThreadId());
  // These two options make the arguments depend on the operator. Without them, different operators
  // can share an entry.
  if (options & kFlops) signature.add_text(function.name());
  if (options & kOverloads) signature.add_text(overload_name(function));
  if (options & kShapes) signature.add_inputs(function.inputs());

  tickline_cached_text* args = thread.known_arguments(signature);
  bool is_repeated = args;
  // Asking a tensor subclass for its sizes can run more operators, which change the cache. Hold no
  // pointer into it across describe().
  if (!is_repeated) {
    args = thread.remember_arguments(signature, describe(function, options, nullptr));
  }
  thread.begin(function, *thread.names().of(function), args, is_repeated);
}

[[gnu::noinline]] std::unique_ptr<at::ObserverContext> begin_with_options(
    const at::RecordFunction& function, unsigned options) {
  // If the operator began while the options were changing, torch may not have collected its inputs.
  if (options & kNeedInputs && !function.needsInputs()) options &= ~kNeedInputs;
  if (options & kMemory && !g_slot_is_lent) ProfilerSlot::occupy_if_vacant();
  // A signature covers neither collectives nor keyword inputs, so those are formatted every time.
  bool is_unique =
      is_collective(function) || (options & kShapes && !keyword_inputs(function).empty());
  if (is_scope(function) || options & kGraph || is_unique) {
    return begin_with_context(function, options);
  }
  if (ThreadState* thread = ThreadState::get()) {
    bool has_more = options & ~(kOn | kMemory) || function.forwardThreadId();
    if (has_more) {
      begin_described(function, options, *thread);
    } else {
      thread->begin(function, *thread->names().of(function));
    }
  }
  return nullptr;
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& function) {
  unsigned options = g_options.load(std::memory_order_relaxed);
  // An operator of the dispatcher is never a scope, a backward node or a collective's record.
  ThreadState* thread = (options & ~kMemory) == kOn ? ThreadState::get() : nullptr;
  tickline_cached_text* name = thread ? thread->names().of_schema(function.name()) : nullptr;
  if (!name) return begin_with_options(function, options);
  if (options & kMemory && !g_slot_is_lent) ProfilerSlot::occupy_if_vacant();
  thread->begin(function, *name);
  return nullptr;
}

[[gnu::noinline]] void end_with_context(const at::RecordFunction& function, Context& context) {
  if (context.is_scope) {
    end_scope(function, context.scope);
  } else if (ThreadState* thread = ThreadState::get()) {
    thread->end(function);
  }
  if (!context.graph_line.empty() && g_options & kGraph) g_graph.end(function, context.graph_line);
}

// torch still calls this for operators that were running when the callbacks were removed.
void on_end(const at::RecordFunction& function, at::ObserverContext* context) {
  if (context) return end_with_context(function, *static_cast<Context*>(context));
  if (ThreadState* thread = ThreadState::get()) thread->end(function);
}

at::CallbackHandle add_callback(unsigned options, bool for_user_scopes) {
  std::unordered_set<at::RecordScope, std::hash<at::RecordScope>> scopes;
  for (int number = 0; number < static_cast<int>(at::RecordScope::NUM_SCOPES); ++number) {
    auto scope = static_cast<at::RecordScope>(number);
    if ((scope == at::RecordScope::USER_SCOPE) == for_user_scopes) scopes.insert(scope);
  }
  return at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end)
                                   .scopes(scopes)
                                   .needsInputs(options & kNeedInputs)
                                   .needsOutputs(options & kGraph));
}

void remove_callback(at::CallbackHandle& handle) {
  if (handle) at::removeCallback(std::exchange(handle, at::INVALID_CALLBACK_HANDLE));
}

void update_slot() {
  bool wanted = g_options && !g_slot_is_lent;
  ProfilerSlot::instance()->set(wanted, g_options & (kShapes | kGraph), g_options & kMemory);
  if (wanted) {
    ProfilerSlot::occupy_if_vacant();
  } else {
    ProfilerSlot::vacate();
  }
}

}  // namespace
}  // namespace tickline::bridge

using namespace tickline::bridge;

#define EXPORTED extern "C" __attribute__((visibility("default")))

// Sets what is recorded. If `options` is 0, the bridge detaches from torch entirely.
EXPORTED void tickline_bridge_set(const tickline_bridge_api* api, unsigned options) {
  std::lock_guard lock(g_control);
  // Set this only once, because other threads may be reading it to end their operators.
  if (!g_api) g_api = api;
  OperatorNames::watch_dispatcher();
  remove_callback(g_operators);
  remove_callback(g_scopes);
  g_options = options;
  update_slot();
  if (!options) return;
  if (ThreadState* thread = ThreadState::get()) thread->take_uncounted();  // an earlier profile's
  g_scopes = add_callback(options, true);
  if (g_operators_are_on) g_operators = add_callback(options, false);
}

// While operators are off, torch calls the bridge only for user scopes. Those include an
// optimizer's steps, a DataLoader's fetches and collectives.
EXPORTED void tickline_bridge_switch_operators(int is_on) try {
  std::lock_guard lock(g_control);
  g_operators_are_on = is_on;
  if (!is_on) remove_callback(g_operators);
  if (is_on && g_options && !g_operators) g_operators = add_callback(g_options, false);
} catch (const std::bad_alloc&) {
  // Out of memory, so they stay off until the next time.
}

// Vacates the profiler slot, or takes it back. torch.profiler refuses to start on a thread whose
// slot is occupied.
EXPORTED void tickline_bridge_lend_slot(int lent) {
  std::lock_guard lock(g_control);
  g_slot_is_lent = lent;
  update_slot();
}

// Returns what ExecutionGraph::take() does. The string is valid until the next call.
EXPORTED const char* tickline_bridge_take_graph() {
  static std::string& taken = *new std::string;
  taken = g_graph.take();
  return taken.c_str();
}
