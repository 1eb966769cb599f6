// Where a process's interpreter keeps what the sampler reads. Each process describes itself, so one
// sampler serves any mix of Pythons. This is C, because CPython's internal headers are.
#pragma once

#include <stdint.h>

enum { TICKLINE_ABSENT = -1 };  // the offset of a field that this Python does not have

enum tickline_opcode_flags {
  TICKLINE_OP_KNOWN = 1 << 0,  // unset if a debugger or the JIT has hidden the instruction
  TICKLINE_OP_JUMPS = 1 << 1,
  TICKLINE_OP_BACKWARD = 1 << 2,
  TICKLINE_OP_ENDS_FLOW = 1 << 3,  // the next instruction does not follow it
  TICKLINE_OP_EXTENDS = 1 << 4,    // EXTENDED_ARG
  TICKLINE_OP_UNPACKS = 1 << 5,    // UNPACK_EX, whose argument is two counts
  TICKLINE_OP_CALLS = 1 << 6,
  TICKLINE_OP_PRECALLS = 1 << 7,  // Python 3.11 may make a call here, one instruction early
  // Like a call, it pushes a Python frame with no C code in between.
  TICKLINE_OP_INLINES = 1 << 8,
  TICKLINE_OP_MAY_INLINE = 1 << 9,   // it can be specialised into such an instruction
  TICKLINE_OP_LOADS_NAME = 1 << 10,  // a global or an attribute
  TICKLINE_OP_NEUTRAL = 1 << 11,     // it computes no value
};

typedef struct {
  uint16_t flags;
  uint8_t caches;      // the code units that follow it
  uint8_t name_shift;  // from its argument to an index into co_names
  // For a loop or an await, how far down the value stack its iterator is afterwards. Otherwise 0.
  uint8_t iterator_depth;
  // Its effect on the depth of the value stack is effects[argument % 16], plus `slope` for each
  // unit of the rest of the argument, plus `on_jump` if it jumps.
  int8_t effects[16], slope, on_jump;
} tickline_opcode;

// Fields of 64 bits are addresses. The others are offsets or sizes, unless they are named as masks.
typedef struct {
  uint64_t first_thread;  // where the pointer to the newest thread state is
  uint64_t gil_begin, gil_end;
  struct {
    int32_t last_holder, locked;
  } gil;
  uint64_t opcodes;  // 256 of tickline_opcode
  struct {
    uint64_t code, str, integer, tuple, list, dict, type, function, method, builtin, builtin_method,
        method_descriptor, slot_wrapper, module, generator, coroutine, range_iterator,
        list_iterator, tuple_iterator, enumerate, sequence_iterator;
  } types;
  struct {
    int32_t size, next, id, tid, chunk, top, limit, context_version;
    int32_t frame, frame_in_cframe;  // before 3.13, `frame` points to a struct that holds the frame
    int32_t task;
  } thread;
  struct {
    int32_t previous, top, data;
  } chunk;
  struct {
    int32_t size, code, previous, function, instruction, owner, is_entry, bytecode_copy;
    int32_t in_generator;  // the offset of the frame in its generator or coroutine
  } frame;
  struct {
    int32_t size, file, name, names, lines, handlers, flags, first_line, first_traceable;
    int32_t locals, stack_size, frame_words, version, copies, copies_entries;
    int32_t coroutine_mask;
  } code;
  struct {
    int32_t references, type, length, bytes, tuple_items, list_items, digits;
    int32_t type_name, function_name, method_function, builtin_definition, builtin_self;
    int32_t descriptor_type, descriptor_name;
  } object;
  struct {
    int32_t length, state, ascii_data, compact_data, kind_mask, compact_mask, ascii_mask;
  } str;
  struct {
    int32_t keys, kind, log2_index_bytes, entry_count, indices;
  } dict;
  struct {
    int32_t size, index, sequence, range_length;
    int32_t range_counts_down;  // if 1, a range's length is what is left of it, and it has no index
  } iterator;
} tickline_layout;

// Describes this process. Call it with the GIL. Returns 0 if the interpreter's memory does not
// match the headers that tickline was compiled against.
#ifdef __cplusplus
extern "C"
#endif
    int tickline_describe_interpreter(tickline_layout* layout);
