#include "sampler/frame_reader.h"

namespace tickline::sampler {
namespace {

// The values of a frame's `owner`. From the last one up, the frame is the interpreter's own.
constexpr uint8_t kOwnedByThread = 0, kOwnedByGenerator = 1, kOwnedByInterpreter = 3;

constexpr size_t kUsualFrameBytes = 512;

}  // namespace

// This goes on into the next page. Values that were left for a later read would not belong to the
// instruction that this one found.
Copy FrameReader::room_for(Address address) const { return Copy(address, kUsualFrameBytes); }

std::optional<Link> FrameReader::read(const Copy& copy, Address address) {
  const auto& fields = objects_.layout.frame;
  if (!copy.holds(address, fields.size)) return std::nullopt;
  int64_t start = address - copy.address;
  auto owner = copy.at<uint8_t>(start + fields.owner);
  bool is_in_generator = owner == kOwnedByGenerator;
  Link link{copy.at(start + fields.previous), is_in_generator};
  if (owner == kOwnedByInterpreter || owner == kOwnedByInterpreter + 1) return link;
  if (!is_in_generator && owner != kOwnedByThread) return std::nullopt;

  auto optional_field = [&]<class T>(int32_t offset, T) {
    return offset == TICKLINE_ABSENT ? T{} : copy.at<T>(start + offset);
  };
  Address code_address = untagged(copy.at(start + fields.code));
  Code* code = codes_.find(code_address);
  // From Python 3.14, a frame that has ended has no code, but its link to its caller is still
  // valid.
  if (!code) return code_address && !is_in_generator ? std::nullopt : std::optional(link);
  Address bytecode = bytecode_of(code_address, optional_field(fields.bytecode_copy, int32_t{}));
  int64_t unit =
      static_cast<int64_t>(copy.at(start + fields.instruction) - bytecode) / int64_t{kUnitBytes};
  if (unit < -1 || unit >= std::ssize(code->instructions)) return std::nullopt;
  if (unit < 0 || (unit < code->first_traceable && !is_in_generator)) return link;
  link.frame = {address,
                link.previous,
                untagged(copy.at(start + fields.function)),
                bytecode,
                code,
                static_cast<size_t>(unit),
                is_in_generator,
                optional_field(fields.is_entry, uint8_t{}) != 0,
                &copy};
  return link;
}

// Without the GIL, each thread runs a copy of the bytecode of its own.
Address FrameReader::bytecode_of(Address code, int32_t copy_index) const {
  const auto& fields = objects_.layout.code;
  if (copy_index == 0) return code + fields.size;
  Address entries = objects_.memory.word(code + fields.copies) + fields.copies_entries;
  return objects_.memory.word(entries + copy_index * sizeof(Address));
}

Address FrameReader::local_of(const LiveFrame& frame, size_t index) const {
  Address slot = frame.address + objects_.layout.frame.size + index * sizeof(Address);
  const Copy& copy = *frame.copy;
  return untagged(copy.holds(slot, sizeof slot) ? copy.at(slot - copy.address)
                                                : objects_.memory.word(slot));
}

Address FrameReader::operand_of(const LiveFrame& frame, size_t slot) const {
  return local_of(frame, frame.code->locals + slot);
}

// Before Python 3.13, the first of the two slots is null unless the callable is an unbound method.
Address FrameReader::callable_of(const LiveFrame& frame) const {
  int32_t slot = frame.instruction().callable_slot;
  if (slot < 0) return 0;
  Address first = operand_of(frame, slot);
  return first ? first : operand_of(frame, slot + 1);
}

}  // namespace tickline::sampler
