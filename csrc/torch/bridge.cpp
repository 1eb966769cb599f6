// Writes PyTorch's operators straight into tickline's queues, from its RecordFunction callbacks.
//
// This is compiled on the user's machine, against the installed torch, and loaded with ctypes by
// tickline/_capture/torch_bridge.py. It uses neither Python nor any of tickline but its C tables.
#include <ATen/record_function.h>
#include <torch/csrc/profiler/util.h>

#include <atomic>
#include <memory>

#include "execution_graph.h"
#include "inputs.h"
#include "profiler_slot.h"

namespace tickline::bridge {
namespace {

// `Option` in torch_bridge.py has the same bits.
enum Option : unsigned {
  kOn = 1,
  kShapes = 2,
  kMemory = 4,
  kFlops = 8,
  kOverloads = 16,
  kGraph = 32
};

std::atomic<unsigned> g_options{0};
std::atomic<bool> g_slot_is_lent{false};
at::CallbackHandle g_callback = at::INVALID_CALLBACK_HANDLE;
ExecutionGraph& g_graph = *new ExecutionGraph;  // never destroyed, since threads outlive main()

// An operator in progress.
struct Open final : at::ObserverContext {
  // Finished ones are kept for reuse, which saves a malloc and a free per operator.
  struct Spare {
    Spare* next;
  };

  struct Spares {
    ~Spares() {
      while (first) ::operator delete(std::exchange(first, first->next));
      count = kMostSpares;
    }
    Spare* first = nullptr;
    int count = 0;
  };

  static constexpr int kMostSpares = 64;
  static thread_local Spares t_spares;

  static void* operator new(size_t bytes) {
    Spares& spares = t_spares;
    if (!spares.first) return ::operator new(bytes);
    --spares.count;
    return std::exchange(spares.first, spares.first->next);
  }

  static void operator delete(void* memory) {
    Spares& spares = t_spares;
    if (spares.count >= kMostSpares) return ::operator delete(memory);
    ++spares.count;
    spares.first = new (memory) Spare{spares.first};
  }

  // A scope may end on any thread, so it has an id. An operator names the thread that must end it.
  const void* thread = nullptr;
  tickline_span span = 0;
  tickline_async_span scope{};
  std::unique_ptr<std::string> graph_line;
};

thread_local Open::Spares Open::t_spares;

void write_flops(JsonBuffer& out, const at::RecordFunction& function) {
  auto sizes = torch::profiler::impl::saveExtraArgs(function);
  if (sizes.empty()) return;
  out.next().raw("\"flops\":").integer(torch::profiler::impl::computeFlops(function.name(), sizes));
}

[[gnu::noinline]] std::string_view describe(const at::RecordFunction& function, unsigned options,
                                            Open& open) try {
  // Asking a tensor subclass for its sizes can run more operators, which come back here.
  thread_local JsonBuffer t_buffer;
  JsonBuffer out = std::move(t_buffer);
  out.clear();
  if (function.needsInputs()) {
    if (options & kShapes && !function.inputs().empty()) write_inputs(out, function.inputs());
    if (options & kFlops) write_flops(out, function);
    if (options & kGraph) {
      static std::atomic<int64_t> last_id{0};
      int64_t id = ++last_id;
      open.graph_line = std::make_unique<std::string>(g_graph.begin(function, id));
      out.next().raw("\"Record function id\":").integer(id);
    }
  }
  if (options & kOverloads) out.next().raw("\"Overload Name\":").string(function.overload_name());
  if (uint64_t thread = function.forwardThreadId())
    out.next().raw("\"Fwd thread id\":").integer(thread);
  return (t_buffer = std::move(out)).view();
} catch (const std::exception&) {
  return {};
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& function) {
  unsigned options = g_options.load(std::memory_order_relaxed);
  if (options & kMemory && !g_slot_is_lent) ProfilerSlot::occupy_if_vacant();
  auto open = std::make_unique<Open>();
  bool has_more = options & ~(kOn | kMemory) || function.forwardThreadId();
  tickline_text args = text_of(has_more ? describe(function, options, *open) : "");
  tickline_text name = text_of(function.name());
  bool is_user_scope = function.scope() == at::RecordScope::USER_SCOPE;
  if (is_user_scope || function.isAsync()) {
    open->scope = g_api->begin_scope(name, args, function.seqNr(), is_user_scope);
  } else {
    open->thread = &Open::t_spares;
    open->span = g_api->begin_operator(name, args, function.seqNr());
  }
  return open;
}

// Still called for operators in progress after the callbacks have been removed.
void on_end(const at::RecordFunction& function, at::ObserverContext* context) {
  auto* open = static_cast<Open*>(context);
  if (!open) return;
  if (open->thread == &Open::t_spares) {
    g_api->base->end(open->span);
  } else if (!open->thread) {
    (function.isAsync() ? g_api->end_detached : g_api->base->end_async)(open->scope);
  }
  if (open->graph_line && g_options & kGraph) [[unlikely]] {
    g_graph.end(function, *open->graph_line);
  }
}

void update_slot() {
  bool wanted = g_options && !g_slot_is_lent;
  ProfilerSlot::instance()->set(wanted, g_options & kMemory);
  wanted ? ProfilerSlot::occupy_if_vacant() : ProfilerSlot::vacate();
}

}  // namespace
}  // namespace tickline::bridge

using namespace tickline::bridge;

#define EXPORTED extern "C" __attribute__((visibility("default")))

// Only one thread at a time may call these. With no options, nothing is left attached.
EXPORTED void tickline_bridge_set(const tickline_bridge_api* api, unsigned options) {
  g_api = api;
  if (g_callback) at::removeCallback(std::exchange(g_callback, at::INVALID_CALLBACK_HANDLE));
  g_options = options;
  update_slot();
  if (!options) return;
  g_callback = at::addGlobalCallback(at::RecordFunctionCallback(on_begin, on_end)
                                         .needsInputs(options & (kShapes | kFlops | kGraph))
                                         .needsOutputs(options & kGraph));
}

// torch.profiler refuses to start on a thread whose slot is taken.
EXPORTED void tickline_bridge_lend_slot(int lent) {
  g_slot_is_lent = lent;
  update_slot();
}

// The text is good until the next call.
EXPORTED const char* tickline_bridge_take_graph() {
  static std::string& taken = *new std::string;
  return (taken = g_graph.take()).c_str();
}
