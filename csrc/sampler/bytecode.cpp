#include "sampler/bytecode.h"

#include <algorithm>
#include <optional>

namespace tickline::sampler {
namespace {

constexpr int64_t kUnreached = -1;
constexpr uint32_t kArgumentsSearched = 2;

// Reads the two tables of a code object. Both have numbers in chunks of six bits.
class TableReader {
 public:
  explicit TableReader(std::string_view table) : rest_(table) {}

  bool done() const { return rest_.empty(); }

  uint8_t byte() {
    if (done()) return 0;
    auto first = static_cast<uint8_t>(rest_[0]);
    rest_.remove_prefix(1);
    return first;
  }

  uint32_t big_endian() {
    uint32_t value = 0;
    for (uint8_t chunk = 64; chunk & 64;) value = value << 6 | ((chunk = byte()) & 63);
    return value;
  }

  int64_t signed_little_endian() {
    uint64_t value = 0;
    for (int shift = 0, chunk = 64; chunk & 64 && shift < 32; shift += 6) {
      value |= static_cast<uint64_t>((chunk = byte()) & 63) << shift;
    }
    auto magnitude = static_cast<int64_t>(value >> 1);
    return value & 1 ? -magnitude : magnitude;
  }

  // Only the first byte of an entry has its high bit set.
  void skip_to_next_entry() {
    while (!done() && !(rest_[0] & 0x80)) rest_.remove_prefix(1);
  }

 private:
  std::string_view rest_;
};

// An instruction with no line of its own is given that of the one before it.
void set_lines(const Bytecode& code, std::span<Instruction> instructions) {
  constexpr int kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLongForm = 14;
  int64_t line = code.first_line;
  size_t at = 0;
  for (TableReader table(code.line_table); at < instructions.size(); table.skip_to_next_entry()) {
    size_t units = table.done() ? instructions.size() : 0;
    uint8_t head = table.byte();
    int form = head >> 3 & 15;
    if (form >= kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form == kNoColumns || form == kLongForm) line += table.signed_little_endian();
    for (units += (head & 7) + 1; units > 0 && at < instructions.size(); --units) {
      // A module starts with an instruction on line 0.
      instructions[at++].line = static_cast<int32_t>(std::clamp<int64_t>(line, 1, INT32_MAX));
    }
  }
}

struct Step {
  bool is(unsigned flag) const { return opcode->flags & flag; }

  int64_t effect() const {
    if (is(TICKLINE_OP_UNPACKS)) return (argument & 255) + (argument >> 8);
    return opcode->effects[argument % 16] + int64_t{opcode->slope} * (argument - argument % 16);
  }

  const tickline_opcode* opcode;
  uint32_t argument;
  size_t unit, next_unit;
  int64_t depth_after = kUnreached;  // of the value stack
};

// Returns nothing if an instruction is hidden, because the length of its caches is then unknown.
std::vector<Step> split(std::string_view units, Opcodes opcodes) {
  std::vector<Step> steps;
  uint32_t extension = 0;
  for (size_t unit = 0; unit < units.size() / kUnitBytes; unit = steps.back().next_unit) {
    const tickline_opcode& opcode = opcodes[static_cast<uint8_t>(units[unit * kUnitBytes])];
    if (!(opcode.flags & TICKLINE_OP_KNOWN)) return {};
    uint32_t argument = extension << 8 | static_cast<uint8_t>(units[unit * kUnitBytes + 1]);
    steps.push_back({&opcode, argument, unit, unit + 1 + opcode.caches});
    extension = opcode.flags & TICKLINE_OP_EXTENDS ? argument : 0;
  }
  return steps;
}

// Follows every path through the code, as the compiler does. A running frame does not store how
// deep its value stack is. Returns false if the depths make no sense.
bool set_depths(const Bytecode& code, std::vector<Step>& steps) {
  struct Entry {
    size_t unit;
    int64_t depth;
  };
  std::vector<Entry> entries{{0, 0}};
  for (TableReader table(code.exception_table); !table.done();) {
    table.big_endian(), table.big_endian();  // the range that the handler covers
    uint32_t handler = table.big_endian(), depth = table.big_endian();
    // The low bit says that an offset is pushed, beneath the exception.
    entries.push_back({handler, int64_t{depth >> 1} + (depth & 1) + 1});
  }
  while (!entries.empty()) {
    auto [unit, depth] = entries.back();
    entries.pop_back();
    auto step = std::ranges::lower_bound(steps, unit, {}, &Step::unit);
    if (step == steps.end() || step->unit != unit) return false;
    for (; step != steps.end(); ++step) {
      depth += step->effect();
      if (depth < 0 || depth > code.stack_size + 1) return false;
      if (step->depth_after != kUnreached) {
        if (step->depth_after != depth) return false;
        break;
      }
      step->depth_after = depth;
      if (step->is(TICKLINE_OP_JUMPS)) {
        size_t target = step->is(TICKLINE_OP_BACKWARD) ? step->next_unit - step->argument
                                                       : step->next_unit + step->argument;
        entries.push_back({target, depth + step->opcode->on_jump});
      }
      if (step->is(TICKLINE_OP_ENDS_FLOW)) break;
    }
  }
  return true;
}

// The callable is the last thing that was computed before the arguments, which lie above its slots.
int32_t name_of_callable(std::span<const Step> before, int64_t slot) {
  constexpr size_t kFarthest = 256;
  before = before.last(std::min(before.size(), kFarthest));
  for (auto step = before.rbegin(); step != before.rend(); ++step) {
    if (step->depth_after > slot + 2 || step->is(TICKLINE_OP_NEUTRAL)) continue;
    bool is_named = step->is(TICKLINE_OP_LOADS_NAME) && step->depth_after > slot;
    return is_named ? static_cast<int32_t>(step->argument >> (step->opcode->name_shift & 7)) : -1;
  }
  return -1;
}

// A loop's body lies between its instruction and where that jumps to when the loop ends.
void set_loop_slots(std::span<const Step> steps, std::span<Instruction> instructions) {
  for (const Step& step : steps) {
    int64_t slot = step.depth_after - step.opcode->iterator_depth;
    if (!step.opcode->iterator_depth || slot < 0 || slot >= 8) continue;
    size_t end = std::min(step.next_unit + step.argument, instructions.size());
    for (size_t unit = step.unit; unit < end; ++unit) instructions[unit].loop_slots |= 1 << slot;
  }
}

}  // namespace

std::vector<Instruction> decode_instructions(const Bytecode& code, Opcodes opcodes) {
  std::vector<Instruction> instructions(code.units.size() / kUnitBytes);
  set_lines(code, instructions);
  std::vector<Step> steps = split(code.units, opcodes);
  if (!set_depths(code, steps)) return instructions;
  for (size_t at = 0; at < steps.size(); ++at) {
    const Step& step = steps[at];
    Instruction decoded;
    if (step.is(TICKLINE_OP_CALLS) && step.depth_after > 0) {
      // The result of a call takes the place of its callable.
      auto slot = static_cast<int32_t>(step.depth_after - 1 - step.is(TICKLINE_OP_PRECALLS));
      decoded.callable_slot = slot;
      decoded.callable_name = name_of_callable(std::span(steps).first(at), slot);
      decoded.first_operand = slot + 1;  // which may be `self`
      decoded.operand_count = static_cast<uint8_t>(1 + std::min(step.argument, kArgumentsSearched));
    } else if (uint8_t below = step.opcode->iterator_depth; below && step.depth_after >= below) {
      decoded.first_operand = static_cast<int32_t>(step.depth_after - below);
      decoded.operand_count = 1;
    }
    using enum Instruction::Inlining;
    decoded.inlining = step.is(TICKLINE_OP_CALLS)        ? kPossible
                       : step.is(TICKLINE_OP_MAY_INLINE) ? kIfSpecialised
                                                         : kImpossible;
    for (size_t unit = step.unit; unit < std::min(step.next_unit, instructions.size()); ++unit) {
      decoded.line = instructions[unit].line;
      decoded.units_past_opcode = static_cast<uint8_t>(unit - step.unit);
      instructions[unit] = decoded;
    }
  }
  set_loop_slots(steps, instructions);
  return instructions;
}

}  // namespace tickline::sampler
