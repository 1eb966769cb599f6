#include "kernels/chrome_tables.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <tuple>
#include <unordered_set>

#include "kernels/json_numbers.h"
#include "kernels/json_strings.h"
#include "kernels/open_begins.h"

namespace tickline::chrome {
namespace {

using json::Type;
using json::Value;

constexpr int64_t kNoTime = std::numeric_limits<int64_t>::min();
// Correlation ids that are not numbers are numbered from here.
constexpr int64_t kFirstTextId = int64_t{1} << 52;
// Writers do not make these arguments again from the columns.
constexpr uint32_t kAlsoKeptAsJson = bit(Arg::kSize) | bit(Arg::kLink) | bit(Arg::kCopyDetails);
const Rule kDropped{Shape::kOther, {}, {}, 0, Table::kNone, 0};

// Converts microseconds to nanoseconds. Returns kNoTime if the value is missing or out of range.
int64_t time_of(const Value* microseconds) {
  if (!microseconds) return kNoTime;
  int64_t time = json::thousandths(microseconds->text()).value_or(kNoTime);
  return time < -kLatestTime || time > kLatestTime ? kNoTime : time;
}

std::optional<int64_t> integer_of(const Value* value) {
  return value ? json::whole_number(value->text()) : std::nullopt;
}

// Reads the size from text such as "kind_src:pinned kind_dst:device size:4096 dest:0 async:1".
std::optional<int64_t> size_in(std::string_view details) {
  for (std::string_view key : {"size:", "num_bytes:"}) {
    if (size_t at = details.find(key); at != details.npos) {
      details.remove_prefix(at + key.size());
      return json::whole_number(details.substr(0, details.find_first_not_of("0123456789")));
    }
  }
  return {};
}

template <class Key>
int32_t intern_bytes(TextTable& table, const Key& key) {
  static_assert(std::has_unique_object_representations_v<Key>);
  return table.intern({reinterpret_cast<const char*>(&key), sizeof key});
}

template <class Visit>
void for_each_arg(const Event& event, Visit visit) {
  const Value* args = event.members[Key::kArgs];
  if (args && args->type == Type::kObject) json::for_each_member(*args, visit);
}

}  // namespace

Tables::Tables(std::vector<Rule> rules, bool keep_args)
    : rules_(std::move(rules)), keep_args_(keep_args) {}

void Tables::add(const Event& event) {
  const Value* given = event.members[Key::kPhase];
  std::string_view phase = given && given->is_string() ? json::text_of(*given, scratch_) : "";
  ends_with_empty_entry = !event.members.present();
  if (phase.empty()) return skip_non_event();
  ++with_phase;
  if (const Value* args = event.members[Key::kArgs]) {
    skipped.bad_args += args->type != Type::kObject;
  }
  char letter = phase.size() == 1 ? phase[0] : '?';
  if (letter == 'M') return add_metadata(event);
  int64_t time = time_of(event.members[Key::kTime]);
  if (time == kNoTime) {
    ++skipped.bad_time;
    return;
  }
  switch (letter) {
    case 'X':
      return add_complete(event, time);
    case 'B':
    case 'E':
      return add_begin_or_end(event, time, letter == 'B');
    case 'i':
    case 'I':
      add_row_with_args(event, Shape::kInstant, time, 0);
      return;
    case 'C':
      return add_counters(event, time);
    case 's':
    case 't':
    case 'f':
      return add_uninterpreted(event, time, Shape::kFlow);
    default:
      ++skipped.other_phase;
      return add_uninterpreted(event, time, Shape::kOther);
  }
}

void Tables::add_complete(const Event& event, int64_t time) {
  int64_t duration = time_of(event.members[Key::kDuration]);
  if (duration < 0 || time + duration > kLatestTime) {
    ++skipped.bad_duration;
    return;
  }
  Row row = add_row_with_args(event, Shape::kSlice, time, duration);
  int64_t on_cpu = time_of(event.members[Key::kThreadDuration]);
  if (row.table && on_cpu >= 0) row.table->set(Extra::kThreadTime, row.index, on_cpu);
}

void Tables::add_begin_or_end(const Event& event, int64_t time, bool opens) {
  BeginOrEnd entry{time, time_of(event.members[Key::kThreadTime])};
  entry.pid = identifier(event.members[Key::kPid]);
  entry.tid = identifier(event.members[Key::kTid]);
  entry.opens = opens;
  const Value* name = event.members[Key::kName];
  entry.name = name && !name->text().empty() ? text_id(name) : kAbsent;
  // Add the row now, to keep file order: of two spans with the same times, the first is the parent.
  if (opens) {
    entry.row = add_row(event, Shape::kSlice, time, -1, entry.args);
  } else {
    entry.args = remaining_args(event, 0);
  }
  begins_and_ends_.push_back(entry);
}

void Tables::add_counters(const Event& event, int64_t time) {
  LabelKey key = label_key(event, Shape::kCounter);
  if (rule_of(label_of(key)).table == Table::kNone) return;
  if (const Value* id = event.members[Key::kId]; id && key.name != kAbsent) {
    std::string name = std::string(texts[key.name]) + ' ';
    key.name = texts.intern(name.append(json::text_of(*id, scratch_)));
  }
  EventColumns& marks = events[static_cast<size_t>(Table::kMarks)];
  int32_t track = track_of(event, false);
  for_each_arg(event, [&](Value series, Value given) {
    std::optional<double> value = json::real_number(given.text());
    if (!value) {
      ++skipped.bad_counter;
      return;
    }
    key.detail = text_id(&series);
    size_t row = marks.add(time, 0, label_of(key), track);
    marks.set(Extra::kValue, row, std::bit_cast<int64_t>(*value));
  });
}

// Keeps an event that no analysis reads, so that an export can write it again. Members that have no
// column are stored as its arguments.
void Tables::add_uninterpreted(const Event& event, int64_t time, Shape shape) {
  if (!keep_args_) return;
  LabelKey key = label_key(event, shape);
  key.phase = text_id(event.members[Key::kPhase]);
  int32_t label = label_of(key);
  if (rule_of(label).table == Table::kNone) return;
  EventColumns& marks = events[static_cast<size_t>(Table::kMarks)];
  size_t row = marks.add(time, 0, label, track_of(event, false));
  if (const Value* id = event.members[Key::kId]) {
    marks.set(Extra::kCorrelation, row, text_ids_.intern(json::text_of(*id, scratch_)) + 1);
  }
  constexpr uint32_t kInColumns = bit(Key::kPhase) | bit(Key::kName) | bit(Key::kCategory) |
                                  bit(Key::kPid) | bit(Key::kTid) | bit(Key::kTime) | bit(Key::kId);
  members_.clear();
  json::for_each_member(event.whole, [&](Value name, Value value) {
    if (!(bit(key_named(name)) & kInColumns)) json::append_member(members_, name, value);
  });
  if (!members_.empty()) marks.set(Extra::kArgs, row, args.intern(members_));
}

// Stores a metadata event as the JSON array [name, pid, tid, args]. The first three are ids in
// `texts`.
void Tables::add_metadata(const Event& event) {
  const Value* given = event.members[Key::kArgs];
  if (!given || given->type != Type::kObject) return;
  members_ = '[';
  for (int32_t id : {text_id(event.members[Key::kName]), identifier(event.members[Key::kPid]),
                     identifier(event.members[Key::kTid])}) {
    members_.append(std::to_string(id)) += ',';
  }
  json::append_strict(members_, *given);
  metadata_events.intern(members_ += ']');
}

void Tables::finish() {
  auto thread_of = [](const BeginOrEnd& entry) { return std::pair(entry.pid, entry.tid); };
  std::ranges::stable_sort(begins_and_ends_, {},
                           [&](const BeginOrEnd& e) { return std::pair(thread_of(e), e.time); });
  OpenBegins open(texts.size());
  for (size_t index = 0; index < begins_and_ends_.size(); ++index) {
    const BeginOrEnd& entry = begins_and_ends_[index];
    if (index && thread_of(begins_and_ends_[index - 1]) != thread_of(entry)) {
      skipped.unclosed += open.clear();
    }
    if (entry.opens) {
      open.push(index, entry.name);
    } else if (std::optional<size_t> begin = open.take(entry.name)) {
      close(begins_and_ends_[*begin], entry);
    } else {
      ++skipped.unopened;
    }
  }
  skipped.unclosed += open.clear();
  begins_and_ends_ = std::vector<BeginOrEnd>();
}

void Tables::close(const BeginOrEnd& begin, const BeginOrEnd& end) {
  auto [table, row] = begin.row;
  if (!table) return;
  table->duration[row] = end.time - begin.time;
  if (begin.thread_time != kNoTime && end.thread_time >= begin.thread_time) {
    table->set(Extra::kThreadTime, row, end.thread_time - begin.thread_time);
  }
  if (int32_t id = merged_args(begin.args, end.args); id != kAbsent) {
    table->set(Extra::kArgs, row, id);
  }
}

Tables::Row Tables::add_row(const Event& event, Shape shape, int64_t time, int64_t duration,
                            int32_t& args_id) {
  args_id = kAbsent;
  LabelKey key = label_key(event, shape);
  int32_t label = label_of(key);
  const Rule& rule = rule_of(label);
  if (rule.table == Table::kNone) return {};
  uint32_t wanted = rule.args & event.args.present();
  if (wanted & bit(Arg::kDirection)) {
    key.detail = text_id(event.args[Arg::kDirection]);
    label = label_of(key);
  }
  Row row{&events[static_cast<size_t>(rule.table)]};
  row.index = row.table->add(time, duration, label, track_of(event, rule.args & bit(Arg::kDevice)));
  args_id = remaining_args(event, wanted ? fill_extras(event, wanted, row) : 0);
  return row;
}

Tables::Row Tables::add_row_with_args(const Event& event, Shape shape, int64_t time,
                                      int64_t duration) {
  int32_t args_id;
  Row row = add_row(event, shape, time, duration, args_id);
  if (args_id != kAbsent) row.table->set(Extra::kArgs, row.index, args_id);
  return row;
}

// Moves the wanted arguments into sparse columns. Returns a bit for each argument that need not
// also be kept as JSON, because writers regenerate it from the columns.
uint32_t Tables::fill_extras(const Event& event, uint32_t wanted, Row row) {
  uint32_t moved = wanted & (bit(Arg::kDevice) | bit(Arg::kStream) | bit(Arg::kBandwidth));
  uint32_t filled = 0;
  for (uint32_t left = wanted; left; left &= left - 1) {
    auto arg = static_cast<Arg>(std::countr_zero(left));
    std::optional<Cell> cell = cell_of(event, arg);
    if (!cell || filled & bit(cell->column)) continue;
    filled |= bit(cell->column);
    row.table->set(cell->column, row.index, cell->value);
    if (!(bit(arg) & kAlsoKeptAsJson)) moved |= bit(arg);
  }
  return moved;
}

std::optional<Tables::Cell> Tables::cell_of(const Event& event, Arg arg) {
  const Value& value = *event.args[arg];
  auto integer = [&](Extra column, int64_t least) -> std::optional<Cell> {
    std::optional<int64_t> number = integer_of(&value);
    if (!number || *number < least) return {};
    return Cell{column, *number};
  };
  constexpr int64_t kAny = std::numeric_limits<int64_t>::min();
  switch (arg) {
    case Arg::kCorrelation:
      if (std::optional<Cell> cell = integer(Extra::kCorrelation, kAny)) return cell;
      return Cell{Extra::kCorrelation,
                  kFirstTextId + text_ids_.intern(json::text_of(value, scratch_))};
    case Arg::kLink:
      return integer(Extra::kCorrelation, 0);
    case Arg::kCopyDetails:
      if (std::optional<int64_t> size = size_in(value.text())) return Cell{Extra::kBytes, *size};
      return {};
    case Arg::kExternalId:
      return integer(Extra::kExternalId, kAny);
    case Arg::kSequence:
      return integer(Extra::kSequence, kAny);
    case Arg::kBytes:
    case Arg::kSize:
      return integer(Extra::kBytes, 0);
    case Arg::kAllocated:
      return integer(Extra::kBytes, kAny);
    case Arg::kAddress:
      return integer(Extra::kAddress, kAny);
    case Arg::kTotalAllocated:
      return integer(Extra::kTotalAllocated, 0);
    case Arg::kEventIndex:
      return integer(Extra::kEventIndex, 0);
    case Arg::kDeviceId:
      if (integer_of(event.args[Arg::kDeviceType]) == 0) return {};
      return integer(Extra::kDevice, 0);
    case Arg::kQueue:
      return Cell{Extra::kQueue, label_of({text_id(&value), texts.intern(kEnqueueCategory), kAbsent,
                                           kAbsent, static_cast<int32_t>(Shape::kInstant)})};
    case Arg::kValue:
      if (std::optional<double> real = json::real_number(value.text())) {
        return Cell{Extra::kValue, std::bit_cast<int64_t>(*real)};
      }
      return {};
    case Arg::kClipped:
    case Arg::kAsync:
      if (value.text() != "true") return {};
      return Cell{arg == Arg::kClipped ? Extra::kClipped : Extra::kAsync, 1};
    case Arg::kResumed:
      if (value.text() != "true") return {};
      return Cell{Extra::kResumed, 1};
    default:
      return {};
  }
}

int32_t Tables::remaining_args(const Event& event, uint32_t moved) {
  if (!keep_args_) return kAbsent;
  members_.clear();
  for_each_arg(event, [&](Value name, Value value) {
    if (!(bit(arg_named(name)) & moved)) json::append_member(members_, name, value);
  });
  return members_.empty() ? kAbsent : args.intern(members_);
}

// Merges the arguments of a B and its E. If both have a key, the later wins, as in Chrome's viewer.
int32_t Tables::merged_args(int32_t earlier, int32_t later) {
  if (earlier == kAbsent || later == kAbsent) return std::max(earlier, later);
  std::string objects[2];
  std::unordered_set<std::string_view> seen;
  members_.clear();
  for (int32_t id : {later, earlier}) {
    std::string& object = objects[id == later ? 0 : 1];
    object.append(1, '{').append(args[id]).append(1, '}').append(json::kPadding, '\0');
    Value whole{object.data(), object.size() - json::kPadding, Type::kObject};
    json::for_each_member(whole, [&](Value name, Value value) {
      if (seen.insert(name.text()).second) json::append_member(members_, name, value);
    });
    if (earlier == later) break;
  }
  return args.intern(members_);
}

LabelKey Tables::label_key(const Event& event, Shape shape) {
  return {text_id(event.members[Key::kName]), text_id(event.members[Key::kCategory]), kAbsent,
          kAbsent, static_cast<int32_t>(shape)};
}

int32_t Tables::label_of(const LabelKey& key) {
  int32_t label = intern_bytes(labels, key);
  if (static_cast<size_t>(label) == label_rules.size()) [[unlikely]] {
    auto text = [&](int32_t id) { return id == kAbsent ? "" : texts[id]; };
    auto shape = static_cast<Shape>(key.shape);
    label_rules.push_back(find_rule(rules_, shape, text(key.category), text(key.name)));
  }
  return label;
}

int32_t Tables::track_of(const Event& event, bool on_device) {
  TrackKey key{identifier(event.members[Key::kPid]), identifier(event.members[Key::kTid]), kAbsent,
               kAbsent};
  if (on_device) {
    key.device = identifier(event.args[Arg::kDevice]);
    if (key.device == kAbsent) key.device = key.pid == kAbsent ? texts.intern("0") : key.pid;
    key.stream = identifier(event.args[Arg::kStream]);
  }
  return intern_bytes(tracks, key);
}

int32_t Tables::text_id(const Value* value) {
  return value ? texts.intern(json::text_of(*value, scratch_)) : kAbsent;
}

// Interns a pid, tid, device or stream, so that 7, "7" and 7.0 all get the same id.
int32_t Tables::identifier(const Value* value) {
  if (value && value->type == Type::kNumber &&
      !std::ranges::all_of(value->text(), json::is_digit)) {
    if (auto whole = integer_of(value)) return texts.intern(std::to_string(*whole));
  }
  return text_id(value);
}

const Rule& Tables::rule_of(int32_t label) const {
  return label_rules[label] < 0 ? kDropped : rules_[label_rules[label]];
}

}  // namespace tickline::chrome
