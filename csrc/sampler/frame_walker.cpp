#include "sampler/frame_walker.h"

#include <algorithm>
#include <utility>

#include "core/sample_record.h"
#include "sampler/stack_repair.h"

namespace tickline::sampler {
namespace {

constexpr size_t kMostChunks = 32;
// The frames that are pushed just after the thread state was copied lie within this many bytes.
constexpr size_t kBytesPastTop = 1024;
constexpr int kGeneratorAttempts = 4, kWalkAttempts = 8;

}  // namespace

std::optional<std::vector<LiveFrame>> FrameWalker::walk(const Copy& thread, bool is_running) {
  reader_.begin_sample();
  for (int attempt = 0; attempt < 2; ++attempt) {
    codes_.begin_sample();
    Linked linked = follow_links(copy_chunks(thread));
    std::vector<LiveFrame> frames =
        is_running ? repaired(linked, thread.address) : std::move(linked.frames);
    if (codes_.check_sample()) return frames.empty() ? std::nullopt : std::optional(frames);
  }
  return std::vector<LiveFrame>();
}

std::vector<LiveFrame> FrameWalker::repaired(const Linked& linked, Address thread) {
  StackRepair repair(objects_, codes_.opcodes(), reader_);
  const std::optional<std::vector<LiveFrame>>& orphans = linked.inside_lost_generator;
  std::vector<LiveFrame> frames = repair.repair(linked.frames, orphans ? 0 : linked.returned);
  if (!orphans || frames.empty() || frames.size() != linked.frames.size()) return frames;
  if (!repair.may_hide_generator(frames.back())) return frames;

  // The frames on both sides of the lost generator are still true, so the stack only has a gap.
  if (auto root = coroutine_resumed_by(frames, thread)) frames.push_back(*root);
  std::ranges::copy(repair.repair(*orphans, linked.returned), std::back_inserter(frames));
  frames.resize(std::min<size_t>(frames.size(), kMostFrames));
  return frames;
}

// Reads the thread again until the links lead to its task's outermost coroutine. The frames inside
// that one are from a later moment, and would move time to whatever follows short coroutines.
std::optional<LiveFrame> FrameWalker::coroutine_resumed_by(const std::vector<LiveFrame>& frames,
                                                           Address thread) {
  if (!frames.back().resumes_tasks()) return std::nullopt;
  size_t depth = frames.size();
  for (int attempt = 0; attempt < kWalkAttempts; ++attempt) {
    Copy state = objects_.memory.copy(thread, objects_.layout.thread.size);
    std::vector<LiveFrame> again = follow_links(copy_chunks(state)).frames;
    if (again.size() < depth || !again[depth - 1].is_at_place_of(frames.back())) break;
    if (again.size() > depth) {
      return again[depth].code->is_coroutine ? std::optional(again[depth]) : std::nullopt;
    }
  }
  return std::nullopt;
}

// Ordinary frames lie one after another in a few chunks. Those of generators lie elsewhere. Returns
// the address of the current frame.
Address FrameWalker::copy_chunks(const Copy& thread) {
  const tickline_layout& layout = objects_.layout;
  Address current = thread.at(layout.thread.frame);
  if (layout.thread.frame_in_cframe != TICKLINE_ABSENT) {
    current = objects_.memory.word(current + layout.thread.frame_in_cframe);
  }
  chunks_.clear();
  Address address = thread.at(layout.thread.chunk), top = thread.at(layout.thread.top);
  Address end = std::min(top + kBytesPastTop, thread.at(layout.thread.limit));
  // A generator may soon end, so it is read in the same system call as the newest chunk.
  std::vector first{reader_.room_for(current),
                    Copy(address, std::min(end - address, kLargestCopy))};
  objects_.memory.read_each(std::span(first).subspan(first[1].holds(current, 1)));
  current_copy_ = std::move(first[0]);
  while (address && chunks_.size() < kMostChunks) {
    const Copy& copy = reader_.keep(chunks_.empty() ? std::move(first[1])
                                                    : objects_.memory.copy(address, end - address));
    if (copy.bytes.empty()) break;
    Address previous = copy.at(layout.chunk.previous);
    // The oldest chunk leaves its first word unused.
    Address first_frame = address + layout.chunk.data + (previous ? 0 : sizeof(Address));
    chunks_.push_back({&copy, first_frame, top});
    address = previous;
    Address words = address ? objects_.memory.word(address + layout.chunk.top) : 0;
    end = top = address + layout.chunk.data + words * sizeof(Address);
  }
  return current;
}

const FrameWalker::Chunk* FrameWalker::chunk_of(Address address) const {
  auto found = std::ranges::find_if(chunks_, [&](const Chunk& chunk) {
    return chunk.copy->holds(address, objects_.layout.frame.size);
  });
  return found == chunks_.end() ? nullptr : &*found;
}

// How many bytes of chunks lie below an address, if it is in a chunk.
std::optional<size_t> FrameWalker::depth_of(Address address) const {
  size_t below = 0;
  for (auto chunk = chunks_.rbegin(); chunk != chunks_.rend(); ++chunk) {
    if (chunk->copy->holds(address, 1)) return below + (address - chunk->copy->address);
    below += chunk->copy->bytes.size();
  }
  return std::nullopt;
}

// Returns nothing if there is no frame at `address`.
std::optional<Link> FrameWalker::read_link(Address address) {
  if (const Chunk* chunk = chunk_of(address)) return reader_.read(*chunk->copy, address);
  std::optional<Link> link;
  // A generator that has just yielded no longer points at its caller, and a frame on the C stack
  // may have been overwritten. In a busy loop, either is soon valid again.
  for (int attempt = 0; attempt < kGeneratorAttempts; ++attempt) {
    Copy copy = std::exchange(current_copy_, {});
    if (copy.address != address) {
      copy = reader_.room_for(address);
      objects_.memory.read_each({&copy, 1});
    }
    link = reader_.read(reader_.keep(std::move(copy)), address);
    if (link && (link->previous || !link->is_in_generator)) break;
  }
  return link && link->frame && !link->frame->is_in_generator ? std::nullopt : link;
}

// The last frame in the chunks that starts below `depth`, or 0. It steps from the start of each
// chunk by the frames' sizes, so it needs no link.
Address FrameWalker::frame_below(size_t depth) {
  const auto& fields = objects_.layout.frame;
  for (const Chunk& chunk : chunks_) {
    Address last = 0;
    for (Address at = chunk.first_frame; at < chunk.top && depth_of(at).value_or(depth) < depth;) {
      Code* code = codes_.find(untagged(chunk.copy->at(at - chunk.copy->address + fields.code)));
      if (!code || code->frame_bytes == 0) break;
      last = at;
      at += code->frame_bytes;
    }
    if (last) return last;
  }
  return 0;
}

FrameWalker::Linked FrameWalker::follow_links(Address current) {
  Linked linked;
  std::vector<LiveFrame>& frames = linked.frames;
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
    // A generator that has stopped is at a line that the thread is not running.
    bool has_stopped = link && link->is_in_generator && !link->previous && frame_below(depth);
    if (link && link->frame && !has_stopped) frames.push_back(*link->frame);
    if (own_depth && goes_outward) depth = *own_depth, outside_since = frames.size();
    if (own_depth && link && frames.empty() && !linked.inside_lost_generator) {
      linked.returned = current;
    }
    if (link && link->previous) {
      current = link->previous;
      continue;
    }
    // The link is broken, so go on from the next frame in the chunks.
    bool is_at_generator = link ? link->is_in_generator
                                : !own_depth && (frames.empty() || frames.back().is_in_generator);
    current = frame_below(depth);
    if (!current) break;
    if (!is_at_generator) continue;
    if (!linked.inside_lost_generator) {
      linked.inside_lost_generator.emplace(frames.rbegin(), frames.rend());
    }
    frames.clear();
    outside_since = 0;
  }
  std::ranges::reverse(frames);
  return linked;
}

}  // namespace tickline::sampler
