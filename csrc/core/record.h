// The record format, which is the same in memory and in capture files. docs/capture-format.md
// describes it. Any change needs a new kCaptureVersion, and the old version must stay readable.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/clock.h"

namespace tickline {

using Word = uint64_t;
using NameId = uint32_t;
using TrackId = uint32_t;  // 0 is the thread itself; others are its tasks and greenlets

inline constexpr uint32_t kCaptureVersion = 3;
inline constexpr std::string_view kCaptureSuffix = ".tickline", kSamplesSuffix = ".samples";

// Python has a copy of this enum, and tests/bindings checks that the two agree.
enum class Kind : uint8_t {
  kSpan = 0,
  kScope = 1,
  kOperator = 2,
  kCall = 3,
  kGc = 4,
  kTask = 5,
  kHostCopy = 6,
  kRuntime = 7,
  kDriver = 8,
  kImport = 9,
  kRequest = 10,
  kClientCall = 11,
  kKernel = 16,
  kDeviceCopy = 17,
  kMemset = 18,
  kOverlay = 24,
  kTurn = 25,
  kAwait = 26,
  kInstant = 32,
  kCounter = 33,
  kEnqueue = 34,
  kStep = 35,
  kAllocation = 36,
  kWait = 38,
  // The rest are not events, but are interned like names.
  kCoroutine = 57,  // the name of a traced function that is a coroutine
  kOwnFile = 58,    // a file that holds a function of the user's own
  // sample_record.h describes these three.
  kStack = 59,
  kFrame = 60,
  kCode = 61,
  kArguments = 62,  // a set of arguments that repeats
};

// The name on an end record whose begin this recording never saw.
inline constexpr NameId kNoName = 0;
// Lower ids are placeholders, one for each kind, for names that could not be stored.
inline constexpr NameId kFirstName = 64;
inline constexpr NameId kLastName = (1 << 24) - 1;
inline constexpr TrackId kLastTrack = (1 << 24) - 1;
// Tracks from this one on are lanes, each of which holds one request after another.
inline constexpr TrackId kFirstLane = TrackId{1} << 31;

// A request's route is known only at its end. Until then it is a span of this name.
inline constexpr std::string_view kUnfinishedRequest = "unfinished request";

constexpr NameId placeholder_name(Kind kind) { return static_cast<NameId>(kind) + 1; }

// The type of a record, in the low four bits of its first word. No tag is 0, so unwritten memory
// marks the end of a block. The comments give the bit fields, from the highest to the lowest.
enum class Tag : uint8_t {
  kBegin = 1,          // [ticks since the base: 36][name: 24][tag]
  kEnd = 2,            // likewise; closes the track's latest open span of that name
  kMark = 3,           // likewise
  kTrack = 4,          // [track: 60][tag]: where the records that follow belong
  kThreadTime = 5,     // [nanoseconds: 60][tag]: for the next record
  kBeginOperator = 6,  // as kBegin, then [sequence number + 1: 40][arguments or 0: 24]
  kResume = 7,         // as kBegin, for a generator or coroutine that has run before
  kLong = 15,          // [text bytes: 28][values: 3][op: 5][name: 24][tag], ticks, values, text
};

// The type of a long record. The comments list its values in brackets. Unless they say otherwise,
// its text holds the event's arguments, as the members of a JSON object.
enum class Op : uint8_t {
  kBase = 0,  // short records count from these ticks
  // [sequence number], which is optional
  kBegin = 1,
  kBeginCopy = 2,     // [bytes]
  kBeginTask = 3,     // [ticket, name of the queue]
  kBeginById = 4,     // [id, sequence number]
  kEndById = 5,       // [id], on the track where it began
  kEndElsewhere = 6,  // [id]
  kMark = 7,
  kCounter = 8,      // [bits of a double]
  kEnqueue = 9,      // [ticket], or for a wait [key] and perhaps [the bits of a double]
  kAllocation = 10,  // [bytes, address, total allocated, [total reserved: 48][device: 16]]
  // A finished span: [start, end, correlation or -1, tid, sequence number].
  kHostWork = 11,
  kDeviceWork = 12,  // [start, end, correlation, device, stream, bytes]
  kTrackName = 13,   // [track]; the text is the name
  // [bytes, device or -1, ticks, tid], reported after it happened
  kPastAllocation = 14,
  // [thread, tid]; the text is its name. The records that follow belong to that thread.
  kThread = 15,
  kResume = 16,  // as Tag::kResume, with arguments
  kSample = 17,  // see sample_record.h
  // The next three end at the record's own time.
  kFinished = 18,  // [start]: a span or an overlay on the current track
  kRequest = 19,   // [start, request]: takes the place of the span that has just ended
  kTurn = 20,      // [start, request]: the thread worked for that request
  // The rest appear only in the catalog, which is never overwritten.
  kName = 24,        // [kind]; the text is the name
  kThreadName = 25,  // [thread]; the text is the name, in place of any in kThread
  kFact = 26,        // the text is a JSON object about the process
  // [thread, start, end]: time that tickline itself used, to be subtracted from the thread's spans.
  kSkip = 27,
  kHookChange =
      28,  // [ticks, a HookState, whether libraries' calls are traced, whether imports are]
};

// What has become of Python 3.11's profile hook, under an overhead budget.
enum class HookState : uint8_t {
  kOn,
  kOff,     // no call is traced from now on, and samples stand in for them
  kPaused,  // some threads' calls are not traced during imports
};

inline constexpr Ticks kMaxOffset = Ticks{1} << 36;
inline constexpr size_t kMaxTextBytes = 16 << 20;

// The size and position of the sequence number in the second word of a kBeginOperator record.
inline constexpr int kSequenceBits = 40, kSequenceShift = 64 - kSequenceBits;

constexpr Word short_record(Tag tag, NameId name, Ticks offset) {
  return offset << 28 | Word{name} << 4 | static_cast<Word>(tag);
}

constexpr Word value_record(Tag tag, uint64_t value) { return value << 4 | static_cast<Word>(tag); }

constexpr Tag tag_of(Word head) { return static_cast<Tag>(head & 15); }
constexpr NameId name_of(Word head) { return head >> 4 & kLastName; }
constexpr Ticks offset_of(Word head) { return head >> 28; }
constexpr uint64_t value_of(Word head) { return head >> 4; }
constexpr Op op_of(Word head) { return static_cast<Op>(head >> 28 & 31); }
constexpr size_t value_count_of(Word head) { return head >> 33 & 7; }
constexpr size_t text_bytes_of(Word head) { return head >> 36; }

constexpr size_t words_of(Word head) {
  if (tag_of(head) != Tag::kLong) return tag_of(head) == Tag::kBeginOperator ? 2 : 1;
  return 2 + value_count_of(head) + (text_bytes_of(head) + 7) / 8;
}

// A record becomes visible when its first word is stored, which is done last. A reader in another
// thread, or one that reads the file after the process was killed, sees all of a record or none.
inline void publish(Word* slot, Word head) { __atomic_store_n(slot, head, __ATOMIC_RELEASE); }
inline Word published(const Word* slot) { return __atomic_load_n(slot, __ATOMIC_ACQUIRE); }

struct LongRecord {
  Op op;
  NameId name;
  std::span<const int64_t> values;
  std::string_view text;

  size_t words() const { return 2 + values.size() + (text.size() + 7) / 8; }

  void write(Word* slot, Ticks ticks) const {
    slot[1] = ticks;
    Word shape = Word{text.size()} << 8 | values.size() << 5 | static_cast<Word>(op);
    Word head = short_record(Tag::kLong, name, shape);
    Word* next = slot + 2;
    for (int64_t value : values) *next++ = static_cast<Word>(value);
    text.copy(reinterpret_cast<char*>(next), text.size());
    publish(slot, head);
  }

  static LongRecord read(const Word* slot, Word head) {
    size_t count = value_count_of(head);
    return {op_of(head),
            name_of(head),
            {reinterpret_cast<const int64_t*>(slot + 2), count},
            {reinterpret_cast<const char*>(slot + 2 + count), text_bytes_of(head)}};
  }
};

// Calls visit(slot, head) for each published record, and returns how many words they fill.
template <class Visit>
size_t for_each_record(std::span<const Word> words, Visit visit) {
  size_t at = 0;
  while (at < words.size()) {
    Word head = published(&words[at]);
    if (head == 0 || words_of(head) > words.size() - at) break;
    visit(&words[at], head);
    at += words_of(head);
  }
  return at;
}

// What a record does to a span. This decides whether it is kept when space runs out.
enum class Role { kOpens, kOpensById, kCloses, kClosesById, kWholeSpan, kMark, kBookkeeping };

constexpr Role role_of(Tag tag, Op op) {
  if (tag == Tag::kBegin || tag == Tag::kBeginOperator || tag == Tag::kResume) return Role::kOpens;
  if (tag == Tag::kEnd) return Role::kCloses;
  if (tag == Tag::kMark || (tag == Tag::kLong && op == Op::kSample)) return Role::kMark;
  if (tag != Tag::kLong) return Role::kBookkeeping;
  if (op == Op::kTurn) return Role::kMark;
  if (op == Op::kFinished) return Role::kWholeSpan;
  if ((op >= Op::kBegin && op <= Op::kBeginTask) || op == Op::kResume) return Role::kOpens;
  if (op == Op::kBeginById) return Role::kOpensById;
  if (op == Op::kEndById || op == Op::kEndElsewhere) return Role::kClosesById;
  if ((op >= Op::kMark && op <= Op::kAllocation) || op == Op::kPastAllocation) return Role::kMark;
  return op == Op::kHostWork || op == Op::kDeviceWork ? Role::kWholeSpan : Role::kBookkeeping;
}

constexpr bool starts_span(Role role) {
  return role == Role::kOpens || role == Role::kOpensById || role == Role::kWholeSpan;
}

struct EventCounts {
  void add(std::span<const Word> words) {
    for_each_record(words, [&](const Word* slot, Word head) {
      Role role = role_of(tag_of(head), op_of(head));
      spans += starts_span(role);
      marks += role == Role::kMark;
      if (role == Role::kClosesById && op_of(head) == Op::kEndElsewhere && value_count_of(head)) {
        last_id_ended = std::max(last_id_ended, LongRecord::read(slot, head).values[0]);
      }
    });
  }

  uint64_t spans = 0, marks = 0;
  int64_t last_id_ended = 0;  // the highest id in a kEndElsewhere record
};

inline constexpr uint32_t kCatalogThread = 0;
inline constexpr uint32_t kVacantThread = UINT32_MAX;  // marks a discarded block in a file

// The start of every block. In a thread's log it is followed by a kThread record, a kBase record
// and, if needed, a kTrack record, so that each block can be decoded without the earlier ones.
struct BlockHeader {
  static constexpr uint32_t kMagic = 0x4B4C4254;  // "TBLK"

  uint32_t magic;
  uint32_t bytes;     // this header included
  uint32_t thread;    // the recording's own number for the thread that opened this log
  uint32_t tid;       // the operating system's thread id, which may be reused
  uint64_t sequence;  // from 0, within the log
};

// The start of a capture file. The fields from `ns_per_tick` on change while the file is written.
struct CaptureHeader {
  static constexpr std::string_view kMagic = "TICKLINE";

  char magic[8];
  uint32_t version;
  uint32_t first_block;  // as an offset in the file
  uint64_t run;          // the same in a recording and those of its child processes
  uint64_t boot;
  uint32_t pid;
  uint32_t is_child;
  clock::Source clock;
  uint16_t overwrites;
  uint16_t is_excerpt;  // it is one stretch, cut out of a recording
  uint64_t max_bytes;
  clock::Anchor start;  // of the run, on CLOCK_MONOTONIC
  int64_t start_unix_ns;
  double ns_per_tick;
  Ticks calibrated;  // when `ns_per_tick` was last measured
  Ticks stop;        // 0 unless the recording was stopped
  uint64_t dropped_spans;
  uint64_t dropped_marks;
  uint64_t overwritten_spans;
  uint64_t overwritten_marks;
  uint64_t lost_ends;
  uint64_t end_of_blocks;  // a file offset; a shorter file has been truncated
  uint32_t has_ends_elsewhere;
  int32_t failure;              // the errno that ended the recording early
  int64_t last_id_overwritten;  // the highest id in an overwritten kEndElsewhere record
};

static_assert(sizeof(Word) == 8 && sizeof(BlockHeader) == 24 && sizeof(CaptureHeader) == 168);

}  // namespace tickline
