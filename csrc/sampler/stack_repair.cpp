#include "sampler/stack_repair.h"

#include <algorithm>

#include "core/sample_record.h"

namespace tickline::sampler {
namespace {

// A look is one more reading of a frame and its caller. It takes 2 to 3 microseconds on a virtual
// machine. At 200 Hz, the sampler can spend 200 microseconds on all the threads together.
constexpr int kMostLooks = 64, kLooksForOneFrame = 24, kLooksToConfirm = 8;
// If this many looks in a row find the caller elsewhere, it is taken not to be in a loop.
constexpr int kMostMisses = 8;
// Only this many of a stack's innermost generators are checked; see trusted_depth().
constexpr int kRepairedGenerators = 3;

// A generator's frame points at its caller only while it runs.
bool is_running_generator(const std::optional<LiveFrame>& frame) {
  return frame && frame->is_in_generator && frame->previous;
}

// Each generator takes a read of its own, so the outer frames of a long chain were read well after
// the inner ones. To repair from there would move time to the code that follows deep stacks.
// Returns the depth up to which the links are taken as they are.
size_t trusted_depth(const std::vector<LiveFrame>& linked) {
  int generators = 0;
  for (size_t depth = linked.size(); depth > 0; --depth) {
    if (linked[depth - 1].is_in_generator && ++generators > kRepairedGenerators) return depth;
  }
  return 0;
}

}  // namespace

std::vector<LiveFrame> StackRepair::repair(const std::vector<LiveFrame>& linked, Address returned) {
  if (linked.empty()) return {};
  std::vector<LiveFrame> frames{linked.front()};
  size_t trusted = trusted_depth(linked);
  Address next = 0;  // where the next frame that is not a generator's would be
  bool follows_links = true;
  while (frames.size() < kMostFrames) {
    const LiveFrame& parent = frames.back();
    size_t depth = frames.size();
    if (!parent.is_in_generator) next = parent.address + parent.code->frame_bytes;
    follows_links = follows_links && linked[depth - 1].address == parent.address &&
                    linked[depth - 1].code == parent.code;
    bool ends_links = follows_links && depth == linked.size();
    follows_links =
        follows_links && !ends_links && (depth <= trusted || !is_stale(parent, linked[depth]));
    const LiveFrame* link = follows_links ? &linked[depth] : nullptr;
    if (link && (!link->is_in_generator || depth <= trusted)) {
      frames.push_back(*link);
      continue;
    }
    std::optional<LiveFrame> child = running_generator(parent, link);
    // An argument can be a generator that is running further out.
    auto is_child = [&](const LiveFrame& frame) { return frame.address == child->address; };
    if (child && std::ranges::any_of(frames, is_child)) child.reset();
    if (!child) child = function_called_by(parent, next);
    if (!child && ends_links && next == returned) child = function_called_back(parent, next);
    if (!child) break;
    frames.push_back(*child);
  }
  return frames;
}

bool StackRepair::may_hide_generator(const LiveFrame& frame) const {
  return frame.instruction().operand_count > 0 && !generator_slot(frame) &&
         !objects_.is_python_function(reader_.callable_of(frame));
}

// The child is read first. Reading a frame stalls the thread at its next write there, so the other
// order would favour children that are just returning. A short call's generator can share its
// address with that of the call before it, so such a caller is read on both sides of the child.
std::optional<StackRepair::Look> StackRepair::look(const LiveFrame& parent, Address child,
                                                   bool copies_page) {
  if (looks_ >= kMostLooks || misses_in_a_row_ >= kMostMisses) return std::nullopt;
  ++looks_;
  std::vector copies{reader_.room_for(child), reader_.room_for(parent.address)};
  if (copies_page) {
    Address page = child - child % kSmallestPage;
    copies[0] = Copy(page, std::max(kSmallestPage, child - page + copies[0].bytes.size()));
  }
  bool is_bracketed = !parent.instruction().resumes();
  if (is_bracketed) copies.emplace(copies.begin(), parent.address, objects_.layout.frame.size);
  objects_.memory.read_each(copies);

  auto parent_in = [&](Copy& copy) {
    std::optional<LiveFrame> frame =
        reader_.frame_in(reader_.keep(std::move(copy)), parent.address);
    return frame && frame->is_at_place_of(parent) ? frame : std::nullopt;
  };
  const Copy& around_child = reader_.keep(std::move(copies[is_bracketed]));
  Look seen{parent_in(copies.back()), reader_.frame_in(around_child, child), &around_child};
  if (is_bracketed && !parent_in(copies.front())) seen.parent.reset();
  misses_in_a_row_ = seen.parent ? 0 : misses_in_a_row_ + 1;
  return seen;
}

// Whether `child` had returned by the time that `parent` was copied.
bool StackRepair::is_stale(const LiveFrame& parent, const LiveFrame& child) const {
  if (child.previous != parent.address || child.is_called_from_c || child.is_in_generator) {
    return false;
  }
  const Instruction& instruction = parent.instruction();
  if (instruction.inlining == Instruction::Inlining::kImpossible) return true;
  if (instruction.inlining == Instruction::Inlining::kIfSpecialised) {
    Address opcode = parent.bytecode + parent.opcode_unit() * kUnitBytes;
    return !(opcodes_[objects_.memory.copy(opcode, 1).at<uint8_t>(0)].flags & TICKLINE_OP_INLINES);
  }
  Address callable = reader_.callable_of(parent);
  return callable && callable != child.function && objects_.is_native_function(callable);
}

// The first operand of the frame's instruction that is a generator or a coroutine.
std::optional<int32_t> StackRepair::generator_slot(const LiveFrame& frame) const {
  const Instruction& instruction = frame.instruction();
  for (int32_t at = 0; at < instruction.operand_count; ++at) {
    Address operand = reader_.operand_of(frame, instruction.first_operand + at);
    if (!operand || !objects_.is_generator(operand)) continue;
    // A function that is written in Python resumes the generator from a frame of its own.
    if (objects_.is_python_function(reader_.callable_of(frame))) break;
    return instruction.first_operand + at;
  }
  return std::nullopt;
}

// The address of the generator's frame.
Address StackRepair::generator_in(const LiveFrame& frame, int32_t slot) const {
  return reader_.operand_of(frame, slot) + objects_.layout.frame.in_generator;
}

std::optional<LiveFrame> StackRepair::running_generator(const LiveFrame& parent,
                                                        const LiveFrame* linked) {
  const Instruction& instruction = parent.instruction();
  auto is_linked = [&](int32_t slot) {
    return linked && linked->address == generator_in(parent, slot);
  };
  if (instruction.resumes() && is_linked(instruction.first_operand)) return *linked;
  if (linked && looks_ >= kMostLooks) return *linked;
  if (std::optional<int32_t> slot = generator_slot(parent)) {
    std::optional<LiveFrame> found = generator_given_to(parent, *slot);
    if (found || is_linked(*slot)) return found;
  }
  return linked ? confirmed(parent, *linked) : std::nullopt;
}

// A generator may live for less time than one read takes. In a busy loop another soon takes its
// place, and is as fair a sample. A loop or an await spends all its time in the generator, but a
// call such as sum() also has work of its own, so for a call the first valid look decides.
std::optional<LiveFrame> StackRepair::generator_given_to(const LiveFrame& parent, int32_t slot) {
  Address first = generator_in(parent, slot), latest = first;
  for (int attempt = 0; attempt < kLooksForOneFrame; ++attempt) {
    // Without the GIL, successive generators take turns among the addresses in a page or two.
    std::optional<Look> seen = look(parent, latest, latest != first);
    if (!seen) break;
    if (!seen->parent) continue;
    latest = generator_in(*seen->parent, slot);
    if (!seen->around_child->holds(latest, objects_.layout.frame.size)) continue;
    std::optional<LiveFrame> child = reader_.frame_in(*seen->around_child, latest);
    if (is_running_generator(child)) return child;
    if (!parent.instruction().resumes()) break;
  }
  return std::nullopt;
}

// The links led to a generator that is not an operand of its caller. Either native code holds it,
// as a task or enumerate() does, or the caller had moved on by the time that it was copied.
std::optional<LiveFrame> StackRepair::confirmed(const LiveFrame& parent,
                                                const LiveFrame& generator) {
  // An event loop resumes every task from one line, and a task may not run again for long.
  if (parent.resumes_tasks() && generator.code->is_coroutine) return generator;
  // One look can agree by chance, if the loop goes round once between its reads.
  for (int attempt = 0, in_a_row = 0; attempt < kLooksToConfirm; ++attempt) {
    std::optional<Look> seen = look(parent, generator.address);
    if (!seen) break;
    bool agrees =
        seen->parent && is_running_generator(seen->child) && seen->child->code == generator.code;
    in_a_row = agrees ? in_a_row + 1 : 0;
    if (in_a_row == 2) return generator;
  }
  return std::nullopt;
}

// Removing stale frames alone would understate callees, so a frame that has just been pushed is
// added. It is in the same copy as its caller, unless the caller is a generator.
std::optional<LiveFrame> StackRepair::function_called_by(const LiveFrame& parent, Address next) {
  Address callable = next ? reader_.callable_of(parent) : 0;
  if (!callable) return std::nullopt;
  auto is_callee = [&](const std::optional<LiveFrame>& frame) {
    return frame && frame->function == callable && frame->previous == parent.address;
  };
  const Copy& copy = *parent.copy;
  if (copy.holds(next, objects_.layout.frame.size)) {
    if (untagged(copy.at(next - copy.address + objects_.layout.frame.function)) != callable) {
      return std::nullopt;
    }
    std::optional<LiveFrame> frame = reader_.frame_in(copy, next);
    return is_callee(frame) ? frame : std::nullopt;
  }
  if (!objects_.is_python_function(callable)) return std::nullopt;
  for (int attempt = 0; attempt < kLooksForOneFrame; ++attempt) {
    std::optional<Look> seen = look(parent, next);
    if (!seen) break;
    if (is_callee(seen->child)) return seen->child;
  }
  return std::nullopt;
}

// From Python 3.14, a frame that has returned no longer says what it ran. If native code called it,
// as sorted() calls its key, the next such call is as fair a sample.
std::optional<LiveFrame> StackRepair::function_called_back(const LiveFrame& parent, Address next) {
  if (parent.instruction().callable_slot < 0) return std::nullopt;
  for (int attempt = 0; attempt < kLooksForOneFrame; ++attempt) {
    std::optional<Look> seen = look(parent, next);
    if (!seen || !seen->parent) break;
    if (seen->child && seen->child->previous != parent.address) return seen->child;
  }
  return std::nullopt;
}

}  // namespace tickline::sampler
