// How samples are stored. They have a file of their own beside each process's capture file, in the
// same format, with one log.
//
// Each round of the sampler begins with a short mark. An Op::kSample record follows for each thread
// that has run since the round before, and at least once a second for every other. A thread stays
// as its latest record says, so an idle thread costs almost nothing.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "core/record.h"

namespace tickline {

// Python has a copy of this enum, and tests/bindings checks that the two agree.
enum class ThreadState : uint8_t {
  kRunning,
  kGil,
  kCore,
  kLock,
  kSocket,
  kFile,
  kChild,
  kSleep,
  kOther,
  kGone,  // the thread has ended, runs no Python, or is no longer sampled
};

// A deeper stack keeps this many of its innermost frames.
inline constexpr size_t kMostFrames = 1024;

inline constexpr int32_t kAnotherLoop = -1;

// The values of an Op::kSample record. Its name is the stack. Its text is the name of the running
// task and then, if the stack had no room in the catalog, what the catalog would have held.
struct StoredSample {
  Ticks ticks;  // when the thread was looked at
  uint32_t tid;
  ThreadState state;
  uint8_t has_switched : 1;  // whether the thread has switched tasks since its previous sample
  uint8_t holds_gil : 1;
  uint8_t unused : 6;
  uint16_t task_bytes;
  int32_t turns;  // of its main loop since its previous sample, or kAnotherLoop
  uint32_t padding;
};

// The text of a Kind::kCode name starts with this. The qualified name, a NUL and the file follow.
struct StoredCode {
  enum Flags : uint32_t { kUsers = 1, kCoroutine = 2, kImport = 4 };

  int32_t first_line;
  uint32_t flags;
};

// The text of a Kind::kFrame name starts with this. What the line is calling follows, if the next
// frame does not say that. For the frame of an import, that is "import MODULE".
struct StoredFrame {
  NameId code;
  int32_t line;
};

// The text of a Kind::kStack name starts with this. The stack is the outermost `shared` frames of
// an earlier one, and then the frames whose ids follow.
struct StoredStack {
  NameId earlier;
  uint32_t shared;
};

static_assert(sizeof(StoredSample) == 3 * sizeof(Word));

template <class Stored>
void append_bytes(std::string& text, const Stored& value) {
  text.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// Takes a value from the start of `text`. Returns false if `text` is too short.
template <class Stored>
bool take_bytes(std::string_view& text, Stored& value) {
  if (text.size() < sizeof value) return false;
  std::memcpy(&value, text.data(), sizeof value);
  text.remove_prefix(sizeof value);
  return true;
}

inline std::string samples_path_of(std::string_view capture_path) {
  if (capture_path.ends_with(kCaptureSuffix)) capture_path.remove_suffix(kCaptureSuffix.size());
  return std::string(capture_path).append(kSamplesSuffix);
}

}  // namespace tickline
