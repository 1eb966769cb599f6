#include "kernels/track_events.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <stdexcept>

#include "kernels/json_numbers.h"
#include "kernels/json_strings.h"

namespace tickline {
namespace {

// Field numbers, from perfetto_trace.proto.
constexpr uint32_t kPacket = 1;
namespace packet_field {
constexpr uint32_t kClockSnapshot = 6, kTimestamp = 8, kSequence = 10, kEvent = 11, kInterned = 12,
                   kFlags = 13, kDefaults = 59;
}
namespace defaults {
constexpr uint32_t kEvent = 11, kTrack = 11, kClock = 58;
}
namespace clock_field {
constexpr uint32_t kClocks = 1, kId = 1, kTimestamp = 2, kIsIncremental = 3;
}
namespace event {
constexpr uint32_t kCategory = 3, kAnnotation = 4, kType = 9, kName = 10, kCounterValue = 44,
                   kFlow = 47, kTerminatingFlow = 48;
}
namespace annotation {
constexpr uint32_t kKey = 1, kBool = 2, kUnsigned = 3, kInteger = 4, kReal = 5, kText = 6,
                   kMember = 11, kItem = 12, kString = 17;
}
namespace interned {
constexpr uint32_t kCategories = 1, kNames = 2, kKeys = 3, kStrings = 29, kId = 1, kText = 2;
}

constexpr uint64_t kClearsState = 1, kNeedsState = 2, kSliceEnd = 2;
constexpr uint64_t kBootClock = 6, kSequenceClock = 64;
constexpr int64_t kForever = std::numeric_limits<int64_t>::max();
// A chunk is small enough to stay in the CPU cache between being encoded and being written.
constexpr size_t kChunkBytes = 1 << 19;

template <class T>
void require_within(std::span<const T> ids, size_t count) {
  if (std::ranges::any_of(ids, [&](T id) { return static_cast<size_t>(id) >= count; })) {
    throw std::invalid_argument("a column refers to a string that does not exist");
  }
}

template <class T>
bool parse_whole(std::string_view text, T& number) {
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

void write_number(ProtoBuffer& out, std::string_view text) {
  if (int64_t whole; parse_whole(text, whole)) return out.integer(annotation::kInteger, whole);
  if (uint64_t large; parse_whole(text, large)) return out.integer(annotation::kUnsigned, large);
  auto real = json::real_number(text);
  // An integer that needs more than 64 bits is written as a string, to keep all of its digits.
  if (!real || text.find_first_of(".eE") == text.npos) return out.bytes(annotation::kText, text);
  out.fixed(annotation::kReal, std::bit_cast<uint64_t>(*real));
}

}  // namespace

TrackEvents::TrackEvents(Table table, uint32_t first_sequence)
    : table_(table), sequence_(first_sequence - 1), labels_(table.names.size()) {
  require_within(table.label, std::min(table.names.size(), table.categories.size()));
}

void TrackEvents::add(Extra extra) {
  if (extra.field == Field::kMembers) require_within(extra.values, extra.texts.size());
  extras_.push_back(std::move(extra));
}

std::string_view TrackEvents::next_chunk() {
  out_.clear();
  for (; row_ < table_.start.size() && out_.size() < kChunkBytes; ++row_) {
    if (row_ == 0 || table_.track[row_] != table_.track[row_ - 1]) {
      close_until(kForever);
      begin_sequence(table_.track[row_]);
    }
    close_until(table_.start[row_]);
    write_row(row_);
  }
  if (row_ == table_.start.size()) close_until(kForever);
  return out_.view();
}

template <class Fill>
void TrackEvents::packet(int64_t time, Fill fill) {
  if (time < now_) {
    throw std::invalid_argument("a track's events are out of order, or overlap without nesting");
  }
  out_.message(kPacket, [&] {
    out_.integer(packet_field::kTimestamp, time - std::exchange(now_, time));
    out_.integer(packet_field::kSequence, sequence_);
    fill();
  });
}

void TrackEvents::begin_sequence(int32_t track) {
  ++sequence_;
  now_ = 0;
  for (Ids* ids : {&names_, &categories_, &keys_, &strings_}) *ids = Ids();
  for (Extra& extra : extras_) extra.key_id = 0;
  out_.message(kPacket, [&] {
    out_.integer(packet_field::kSequence, sequence_);
    out_.integer(packet_field::kFlags, kClearsState);
    out_.message(packet_field::kDefaults, [&] {
      out_.integer(defaults::kClock, kSequenceClock);
      out_.message(defaults::kEvent, [&] { out_.integer(defaults::kTrack, track + uint64_t{1}); });
    });
    out_.message(packet_field::kClockSnapshot, [&] {
      for (uint64_t id : {kBootClock, kSequenceClock}) {
        out_.message(clock_field::kClocks, [&] {
          out_.integer(clock_field::kId, id);
          out_.integer(clock_field::kTimestamp, 0);
          out_.integer(clock_field::kIsIncremental, id == kSequenceClock);
        });
      }
    });
  });
}

void TrackEvents::close_until(int64_t time) {
  for (; !open_ends_.empty() && open_ends_.back() <= time; open_ends_.pop_back()) {
    packet(open_ends_.back(), [&] {
      out_.message(packet_field::kEvent, [&] { out_.integer(event::kType, kSliceEnd); });
    });
  }
}

void TrackEvents::write_row(size_t row) {
  packet(table_.start[row], [&] {
    out_.integer(packet_field::kFlags, kNeedsState);
    out_.message(packet_field::kEvent, [&] {
      out_.integer(event::kType, static_cast<uint64_t>(table_.type));
      if (table_.type != Type::kCounter) write_label(table_.label[row]);
      for (Extra& extra : extras_) {
        while (extra.next < extra.rows.size() && std::cmp_equal(extra.rows[extra.next], row)) {
          write_extra(extra, extra.values[extra.next++]);
        }
      }
    });
    if (newly_interned_.size()) out_.bytes(packet_field::kInterned, newly_interned_.view());
    newly_interned_.clear();
  });
  if (table_.type == Type::kSlice) open_ends_.push_back(table_.start[row] + table_.duration[row]);
}

void TrackEvents::write_label(int32_t label) {
  LabelIds& ids = labels_[label];
  if (ids.sequence != sequence_) [[unlikely]] {
    std::string_view category = table_.categories[label];
    ids = {sequence_, intern(names_, interned::kNames, table_.names[label]),
           category.empty() ? 0 : intern(categories_, interned::kCategories, category)};
  }
  out_.integer(event::kName, ids.name);
  if (ids.category) out_.integer(event::kCategory, ids.category);
}

void TrackEvents::write_extra(Extra& extra, int64_t value) {
  switch (extra.field) {
    case Field::kMembers:
      return write_members(extra.texts[value]);
    case Field::kCounterValue:
      return out_.fixed(event::kCounterValue, value);
    case Field::kArrowStart:
      return out_.fixed(event::kFlow, value);
    case Field::kArrowEnd:
      return out_.fixed(event::kTerminatingFlow, value);
    default:
      break;
  }
  if (!extra.key_id) extra.key_id = intern(keys_, interned::kKeys, extra.key);
  out_.message(event::kAnnotation, [&] {
    out_.integer(annotation::kKey, extra.key_id);
    if (extra.field == Field::kReal) return out_.fixed(annotation::kReal, value);
    if (extra.field == Field::kFlag) return out_.integer(annotation::kBool, 1);
    out_.integer(annotation::kInteger, value);
  });
}

void TrackEvents::write_members(std::string_view members) {
  padded_.assign(1, '{').append(members).append(1, '}').append(json::kPadding, '\0');
  json::Value object{padded_.data(), members.size() + 2, json::Type::kObject};
  try {
    json::for_each_member(object, [&](json::Value key, json::Value value) {
      out_.message(event::kAnnotation, [&] {
        out_.integer(annotation::kKey, intern(keys_, interned::kKeys, text_of(key, scratch_)));
        write_value(value);
      });
    });
  } catch (const json::Fault&) {
    throw std::invalid_argument("an event's arguments are not JSON");
  }
}

void TrackEvents::write_value(json::Value value) {
  if (value.type == json::Type::kNumber) return write_number(out_, value.text());
  if (value.type == json::Type::kBoolean) {
    return out_.integer(annotation::kBool, *value.data == 't');
  }
  bool nests = value.type == json::Type::kObject || value.type == json::Type::kArray;
  json::Text text{value.data + value.size};
  json::Cursor cursor(value.data, text);
  char closer = value.type == json::Type::kObject ? '}' : ']';
  // Perfetto has no null and drops an empty container, so those are shown as their text.
  if (!nests || !cursor.enter(closer)) {
    uint64_t id = intern(strings_, interned::kStrings, text_of(value, scratch_));
    return out_.integer(annotation::kString, id);
  }
  do {
    out_.message(closer == '}' ? annotation::kMember : annotation::kItem, [&] {
      if (closer == '}') {
        std::string_view key = text_of(cursor.key(), scratch_);
        out_.integer(annotation::kKey, intern(keys_, interned::kKeys, key));
      }
      write_value(cursor.value(0));
    });
  } while (cursor.more(closer));
}

uint64_t TrackEvents::intern(Ids& ids, uint32_t field, std::string_view text) {
  if (auto known = ids.find(text); known != ids.end()) return known->second;
  uint64_t id = ids.size() + 1;
  ids.emplace(text, id);
  newly_interned_.message(field, [&] {
    newly_interned_.integer(interned::kId, id);
    newly_interned_.bytes(interned::kText, text);
  });
  return id;
}

}  // namespace tickline
