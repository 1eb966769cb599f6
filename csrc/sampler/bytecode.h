// Works out what each instruction of a function is: its line and, for a call, where its callee is.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sampler/layout.h"

namespace tickline::sampler {

using Opcodes = std::span<const tickline_opcode, 256>;

inline constexpr size_t kUnitBytes = 2;

// One code unit. An instruction's inline caches have the same values as the instruction, because a
// frame may point at them.
struct Instruction {
  // Whether it is a loop's or an await's, and so resumes its one operand.
  bool resumes() const { return operand_count > 0 && callable_slot < 0; }

  int32_t line = 0;
  // For a call: the first of the two slots of the value stack that hold the callable, and the index
  // in co_names of the name that it was loaded by. Each is -1 if it is unknown.
  int32_t callable_slot = -1, callable_name = -1;
  // The slots that may hold a generator that it resumes: the iterator of a loop or an await, or the
  // first arguments of a call.
  int32_t first_operand = 0;
  uint8_t operand_count = 0;
  // Whether a Python frame can be directly inside it. That may depend on how it is specialised now.
  enum class Inlining : uint8_t {
    kPossible,
    kIfSpecialised,
    kImpossible
  } inlining = Inlining::kPossible;
  uint8_t units_past_opcode = 0;
  uint8_t loop_slots = 0;  // a bit for each slot that holds the iterator of a loop around it
};

struct Bytecode {
  std::string_view units, line_table, exception_table;
  int32_t first_line, stack_size;
};

// The input may be garbage.
std::vector<Instruction> decode_instructions(const Bytecode& code, Opcodes opcodes);

}  // namespace tickline::sampler
