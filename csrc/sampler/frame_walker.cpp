#include "sampler/frame_walker.h"

#include <algorithm>

#include "core/sample_record.h"

namespace tickline::sampler {
namespace {

// The values of a frame's `owner`. From the last one up, the frame is the interpreter's own.
constexpr uint8_t kOwnedByThread = 0, kOwnedByGenerator = 1, kOwnedByInterpreter = 3;

constexpr size_t kMostChunks = 32;
// The frames that are pushed just after the thread state was copied lie within this many bytes.
constexpr size_t kBytesPastTop = 1024;
constexpr int kGeneratorAttempts = 4;

}  // namespace

std::optional<std::vector<LiveFrame>> FrameWalker::walk(const Copy& thread, bool is_running) {
  const auto& fields = objects_.layout.thread;
  Address current = thread.at(fields.frame);
  if (fields.frame_in_cframe != TICKLINE_ABSENT) {
    current = objects_.memory.word(current + fields.frame_in_cframe);
  }
  copy_chunks(thread);
  for (int attempt = 0; attempt < 2; ++attempt) {
    codes_.begin_sample();
    std::vector<LiveFrame> frames = follow_links(current);
    if (is_running) repair(frames);
    if (codes_.check_sample()) return frames.empty() ? std::nullopt : std::optional(frames);
  }
  return std::vector<LiveFrame>();
}

// Ordinary frames lie one after another in a few chunks. Those of generators lie elsewhere.
void FrameWalker::copy_chunks(const Copy& thread) {
  const tickline_layout& layout = objects_.layout;
  chunks_.clear();
  Address address = thread.at(layout.thread.chunk), top = thread.at(layout.thread.top);
  Address end = std::min(top + kBytesPastTop, thread.at(layout.thread.limit));
  while (address && chunks_.size() < kMostChunks) {
    Copy copy = objects_.memory.copy(address, end - address);
    if (copy.bytes.empty()) return;
    Address previous = copy.at(layout.chunk.previous);
    // The oldest chunk leaves its first word unused.
    Address first_frame = address + layout.chunk.data + (previous ? 0 : sizeof(Address));
    chunks_.push_back({std::move(copy), first_frame, top});
    address = previous;
    Address words = address ? objects_.memory.word(address + layout.chunk.top) : 0;
    end = top = address + layout.chunk.data + words * sizeof(Address);
  }
}

Copy FrameWalker::copy_of(Address address, size_t size) const {
  for (const Chunk& chunk : chunks_) {
    if (!chunk.copy.holds(address, size)) continue;
    Copy part;
    part.address = address;
    part.bytes = chunk.copy.bytes.substr(address - chunk.copy.address, size);
    return part;
  }
  return objects_.memory.copy(address, size);
}

// How many bytes of chunks lie below an address, if it is in a chunk.
std::optional<size_t> FrameWalker::depth_of(Address address) const {
  size_t below = 0;
  for (auto chunk = chunks_.rbegin(); chunk != chunks_.rend(); ++chunk) {
    if (chunk->copy.holds(address, 1)) return below + (address - chunk->copy.address);
    below += chunk->copy.bytes.size();
  }
  return std::nullopt;
}

// Returns nothing if there is no frame at `address`.
std::optional<FrameWalker::Link> FrameWalker::read_link(Address address) {
  const auto& fields = objects_.layout.frame;
  Copy copy = copy_of(address, fields.size);
  // A generator that has just yielded points at its yield, and not at its caller. In a busy loop it
  // soon runs again.
  for (int attempt = 1; attempt < kGeneratorAttempts; ++attempt) {
    if (copy.at<uint8_t>(fields.owner) != kOwnedByGenerator || copy.at(fields.previous)) break;
    copy = copy_of(address, fields.size);
  }
  if (copy.bytes.empty()) return std::nullopt;
  auto owner = copy.at<uint8_t>(fields.owner);
  Link link{copy.at(fields.previous)};
  if (owner == kOwnedByInterpreter || owner == kOwnedByInterpreter + 1) return link;
  bool is_in_generator = owner == kOwnedByGenerator;
  if (!is_in_generator && (owner != kOwnedByThread || !depth_of(address))) return std::nullopt;

  Address code_address = untagged(copy.at(fields.code));
  Code* code = codes_.find(code_address);
  if (!code) return std::nullopt;
  Address bytecode = bytecode_of(code_address, copy.at<int32_t>(fields.bytecode_copy));
  int64_t unit = static_cast<int64_t>(copy.at(fields.instruction) - bytecode) / int64_t{kUnitBytes};
  if (unit < -1 || unit >= std::ssize(code->instructions)) return std::nullopt;
  if (unit < 0 || (unit < code->first_traceable && !is_in_generator)) return link;
  link.frame = {address,
                link.previous,
                untagged(copy.at(fields.function)),
                bytecode,
                code,
                static_cast<size_t>(unit),
                is_in_generator,
                copy.at<uint8_t>(fields.is_entry) != 0};
  return link;
}

// Without the GIL, each thread runs a copy of the bytecode of its own.
Address FrameWalker::bytecode_of(Address code, int32_t copy_index) const {
  const auto& fields = objects_.layout.code;
  if (copy_index == 0) return code + fields.size;
  Address entries = objects_.memory.word(code + fields.copies) + fields.copies_entries;
  return objects_.memory.word(entries + copy_index * sizeof(Address));
}

// The last frame in the chunks that starts below `depth`, or 0. It steps from the start of each
// chunk by the frames' sizes, so it needs no link.
Address FrameWalker::frame_below(size_t depth) {
  const auto& fields = objects_.layout.frame;
  for (const Chunk& chunk : chunks_) {
    Address last = 0;
    for (Address at = chunk.first_frame; at < chunk.top && depth_of(at).value_or(depth) < depth;) {
      Code* code = codes_.find(untagged(chunk.copy.at(at - chunk.copy.address + fields.code)));
      if (!code || code->frame_bytes == 0) break;
      last = at;
      at += code->frame_bytes;
    }
    if (last) return last;
  }
  return 0;
}

std::vector<LiveFrame> FrameWalker::follow_links(Address current) {
  std::vector<LiveFrame> frames;
  size_t depth = SIZE_MAX;   // of the outermost frame so far that is in a chunk
  size_t outside_since = 0;  // the first of the frames that follow that one
  // A torn link can make a cycle.
  for (size_t left = 4 * kMostFrames; left > 0 && frames.size() < kMostFrames; --left) {
    std::optional<size_t> own_depth = depth_of(current);
    auto is_current = [&](const LiveFrame& frame) { return frame.address == current; };
    bool goes_outward =
        own_depth ? *own_depth < depth
                  : std::none_of(frames.begin() + outside_since, frames.end(), is_current);
    std::optional<Link> link = current && goes_outward ? read_link(current) : std::nullopt;
    if (link && link->frame) frames.push_back(*link->frame);
    if (own_depth && goes_outward) depth = *own_depth, outside_since = frames.size();
    // Where a link is broken, go on from the next frame in the chunks.
    current = link && link->previous ? link->previous : frame_below(depth);
    if (!current) break;
  }
  std::ranges::reverse(frames);
  return frames;
}

// Whether `child` had returned by the time that `parent` was copied.
bool FrameWalker::is_stale_child(const LiveFrame& parent, const LiveFrame& child) const {
  if (child.previous != parent.address || child.is_called_from_c) return false;
  if (child.is_in_generator || parent.is_in_generator) return false;  // copied at another time
  const Instruction& instruction = parent.instruction();
  if (instruction.inlining == Instruction::Inlining::kImpossible) return true;
  if (instruction.inlining == Instruction::Inlining::kIfSpecialised) {
    Address opcode = parent.bytecode + (parent.unit - instruction.units_past_opcode) * kUnitBytes;
    return !(codes_.opcodes()[objects_.memory.copy(opcode, 1).at<uint8_t>(0)].flags &
             TICKLINE_OP_INLINES);
  }
  Address callable = callable_of(parent);
  return callable && callable != child.function && objects_.is_native_function(callable);
}

// Makes the innermost frames agree with the instructions that their callers were at. Removing stale
// frames alone would understate callees, so a frame that has just been pushed is added.
void FrameWalker::repair(std::vector<LiveFrame>& frames) {
  auto last = std::ranges::adjacent_find(
      frames, [&](const auto& parent, const auto& child) { return is_stale_child(parent, child); });
  if (last != frames.end()) frames.erase(last + 1, frames.end());
  while (!frames.empty() && frames.size() < kMostFrames && !frames.back().is_in_generator) {
    const LiveFrame& parent = frames.back();
    Address next = parent.address + parent.code->frame_bytes, callable = callable_of(parent);
    if (!callable || !depth_of(next)) return;
    Address function = copy_of(next + objects_.layout.frame.function, sizeof(Address)).at(0);
    std::optional<Link> link = untagged(function) == callable ? read_link(next) : std::nullopt;
    if (!link || !link->frame || link->previous != parent.address) return;
    frames.push_back(*link->frame);
  }
}

Address FrameWalker::local_of(const LiveFrame& frame, size_t index) const {
  Address slot = frame.address + objects_.layout.frame.size + index * sizeof(Address);
  return untagged(copy_of(slot, sizeof(Address)).at(0));
}

// Before Python 3.13, the first of the two slots is null unless the callable is an unbound method.
Address FrameWalker::callable_of(const LiveFrame& frame) const {
  if (frame.instruction().callable_slot < 0) return 0;
  size_t index = frame.code->locals + frame.instruction().callable_slot;
  Address first = local_of(frame, index);
  return first ? first : local_of(frame, index + 1);
}

}  // namespace tickline::sampler
