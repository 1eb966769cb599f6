#include "capture/sample_table.h"

#include <algorithm>
#include <cstring>

namespace tickline {
namespace {

// Follows each thread from one record to the next, to work out how long each sample stands.
class OpenRows {
 public:
  explicit OpenRows(std::vector<SampleRow>& rows) : rows_(rows) {}

  void begin_round(int64_t time) {
    period_ = round_ ? std::max<int64_t>(time - round_began_, 0) : 0;
    round_began_ = time;
    ++round_;
  }

  void open(const SampleRow& row) {
    close(row.tid, row.start, row.state == ThreadState::kGone);
    if (row.state != ThreadState::kGone) open_[row.tid] = {row, round_};
  }

  // The last samples stand for as long as the round before them lasted, up to `limit`.
  void close_all(int64_t limit) {
    ++round_;
    while (!open_.empty())
      close(open_.begin()->first, std::min(round_began_ + period_, limit), false);
    round_ = 0;
  }

 private:
  void close(uint32_t tid, int64_t time, bool is_last) {
    auto entry = open_.extract(tid);
    if (!entry) return;
    auto& [row, first_round] = entry.mapped();
    row.duration = std::max<int64_t>(time - row.start, 0);
    row.count = static_cast<int32_t>(std::clamp<int64_t>(round_ - first_round, 1, INT32_MAX));
    row.is_last = is_last;
    row.last_seen = std::max(row.start, round_began_ - period_);
    rows_.push_back(row);
  }

  std::vector<SampleRow>& rows_;
  std::map<uint32_t, std::pair<SampleRow, int64_t>> open_;
  int64_t round_ = 0, round_began_ = 0, period_ = 0;
};

}  // namespace

std::span<const SampleRow> SampleTable::add(size_t index, const Capture& process, Timebase timebase,
                                            const std::map<uint32_t, Catalog::Skip>& skips) {
  if (!process.samples()) return {};
  const Capture& file = *process.samples();
  read_catalog(Catalog(file));
  size_t first = rows.size();
  Ticks cutoff = std::min(process.cutoff(), file.cutoff()), base = 0;
  int64_t limit = cutoff == UINT64_MAX ? INT64_MAX : timebase.nanoseconds(cutoff);
  OpenRows open(rows);

  auto decode_sample = [&](const LongRecord& record) {
    StoredSample stored;
    if (record.values.size_bytes() != sizeof stored) return false;
    std::memcpy(&stored, record.values.data(), sizeof stored);
    if (stored.state > ThreadState::kGone || stored.task_bytes > record.text.size()) return false;
    std::string_view task = record.text.substr(0, stored.task_bytes),
                     own = record.text.substr(task.size());
    int32_t stack = own.empty() ? known(record.name, Kind::kStack) : stack_in(own);
    // In a live file, a sample can name a stack that was stored after the catalog was read.
    if (stack == kDamaged) return file.is_live();
    if (stored.ticks > cutoff) return true;
    Ticks ticks = stored.ticks;
    if (auto skip = skips.find(stored.tid); skip != skips.end()) {
      if (ticks >= skip->second.start && ticks < skip->second.end) return true;
      ticks = skip->second.moved_past(ticks);
    }
    open.open({timebase.nanoseconds(ticks), 0, static_cast<int32_t>(index), stored.tid, 1, stack,
               task.empty() ? -1 : tasks.intern(task), stored.state, stored.has_switched != 0,
               stored.holds_gil != 0, stored.turns});
    return true;
  };

  std::vector<Word> buffer;
  uint64_t next_sequence = 0;
  for (size_t at = 0; at < file.blocks().size(); ++at) {
    const BlockHeader& header = file.blocks()[at].header;
    auto words = header.thread == kCatalogThread ? std::nullopt : file.read(at, buffer);
    if (!words) continue;
    if (std::exchange(next_sequence, header.sequence + 1) != header.sequence) open.close_all(limit);
    for_each_record(*words, [&](const Word* slot, Word head) {
      if (tag_of(head) == Tag::kMark && base + offset_of(head) <= cutoff) {
        open.begin_round(timebase.nanoseconds(base + offset_of(head)));
      }
      if (tag_of(head) != Tag::kLong) return;
      if (op_of(head) == Op::kBase) base = slot[1];
      if (op_of(head) == Op::kSample && !decode_sample(LongRecord::read(slot, head)))
        ++damaged_records;
    });
  }
  open.close_all(limit);
  std::span added = std::span(rows).subspan(first);
  std::ranges::stable_sort(added, {},
                           [](const SampleRow& row) { return std::pair(row.tid, row.start); });
  return added;
}

// A name refers only to earlier ones.
void SampleTable::read_catalog(const Catalog& catalog) {
  by_name_.clear();
  for (const auto& [kind, text] : catalog.names) {
    int32_t id = kDamaged;
    if (kind == Kind::kFrame) id = frame_in(text, catalog);
    if (kind == Kind::kStack) id = stack_in(text);
    by_name_.emplace_back(kind, id);
  }
}

int32_t SampleTable::frame_in(std::string_view text, const Catalog& catalog) {
  StoredFrame frame;
  StoredCode code;
  if (!take_bytes(text, frame)) return kDamaged;
  if (frame.code < kFirstName) return intern({std::string(kPlaceholderText)});
  if (frame.code - kFirstName >= catalog.names.size()) return kDamaged;
  std::string_view names = catalog.names[frame.code - kFirstName].text;
  size_t split = take_bytes(names, code) ? names.find('\0') : names.npos;
  if (split == names.npos) return kDamaged;
  return intern({std::string(names.substr(0, split)), std::string(names.substr(split + 1)),
                 std::string(text), code.first_line, frame.line, code.flags});
}

int32_t SampleTable::intern(const SampledFrame& frame) {
  auto [entry, is_new] = frame_ids_.try_emplace(frame, static_cast<int32_t>(frames.size()));
  if (is_new) frames.push_back(frame);
  return entry->second;
}

int32_t SampleTable::stack_in(std::string_view text) {
  StoredStack stored;
  if (!take_bytes(text, stored)) return kDamaged;
  int32_t stack = stored.shared ? known(stored.earlier, Kind::kStack) : -1;
  while (stack >= 0 && stacks[stack].depth > stored.shared) stack = stacks[stack].parent;
  uint32_t depth = stack >= 0 ? stacks[stack].depth : 0;
  if (depth != stored.shared) return kDamaged;
  for (NameId name; take_bytes(text, name);) {
    bool had_no_room = name == placeholder_name(Kind::kFrame);
    int32_t frame =
        had_no_room ? intern({std::string(kPlaceholderText)}) : known(name, Kind::kFrame);
    if (frame < 0 || ++depth > kMostFrames) return kDamaged;
    uint64_t key = uint64_t{static_cast<uint32_t>(stack)} << 32 | static_cast<uint32_t>(frame);
    auto [entry, is_new] = stack_ids_.try_emplace(key, static_cast<int32_t>(stacks.size()));
    if (is_new) stacks.push_back({stack, frame, depth});
    stack = entry->second;
  }
  return stack;
}

int32_t SampleTable::known(NameId name, Kind kind) const {
  if (name == kNoName) return -1;
  size_t index = name - kFirstName;
  return index < by_name_.size() && by_name_[index].first == kind ? by_name_[index].second
                                                                  : kDamaged;
}

}  // namespace tickline
