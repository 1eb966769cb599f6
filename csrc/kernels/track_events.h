// Encodes a table of events as the packets of a Perfetto trace.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "kernels/json_cursor.h"
#include "kernels/proto_buffer.h"

namespace tickline {

struct TextsView {
  std::span<const uint8_t> blob;
  std::span<const int64_t> offsets;

  size_t size() const { return offsets.empty() ? 0 : offsets.size() - 1; }
  std::string_view operator[](size_t id) const {
    return {reinterpret_cast<const char*>(blob.data()) + offsets[id],
            static_cast<size_t>(offsets[id + 1] - offsets[id])};
  }
};

// Each track gets its own packet sequence. Packets then need not name their track, and timestamps
// can be small deltas. Together these save a third of the bytes.
class TrackEvents {
 public:
  enum class Type { kSlice = 1, kInstant = 3, kCounter = 4 };  // as in TrackEvent.Type

  enum class Field {
    kInteger,
    kReal,  // the value holds the bits of a double, as does kCounterValue's
    kFlag,
    kMembers,  // the value indexes `texts`, which hold the members of strict JSON objects
    kCounterValue,
    kArrowStart,
    kArrowEnd,
  };

  // Rows must be sorted by track and then in timeline order. A track's slices must nest, and no
  // time may be negative. All the arrays must outlive the encoder.
  struct Table {
    Type type;
    std::span<const int64_t> start, duration;
    std::span<const int32_t> label, track;  // a track's uuid is its number plus 1
    TextsView names, categories;            // indexed by label
  };

  // A sparse column. `rows` is in ascending order, and may list a row more than once.
  struct Extra {
    Field field;
    std::string key;
    std::span<const int64_t> rows, values;
    TextsView texts;
    size_t next = 0;
    uint64_t key_id = 0;  // in the current sequence, or 0
  };

  // Both throw std::invalid_argument if the columns do not fit together.
  TrackEvents(Table table, uint32_t first_sequence);
  void add(Extra extra);

  // Returns the next packets, which are valid until the next call. The result is empty at the end.
  std::string_view next_chunk();

  uint32_t next_sequence() const { return sequence_ + 1; }

 private:
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  using Ids = std::unordered_map<std::string, uint64_t, TextHash, std::equal_to<>>;

  struct LabelIds {
    uint32_t sequence = 0;
    uint64_t name = 0, category = 0;
  };

  template <class Fill>
  void packet(int64_t time, Fill fill);
  void begin_sequence(int32_t track);
  void close_until(int64_t time);
  void write_row(size_t row);
  void write_label(int32_t label);
  void write_extra(Extra& extra, int64_t value);
  void write_members(std::string_view members);
  void write_value(json::Value value);
  uint64_t intern(Ids& ids, uint32_t field, std::string_view text);

  Table table_;
  std::vector<Extra> extras_;
  size_t row_ = 0;
  uint32_t sequence_;
  int64_t now_ = 0;
  std::vector<int64_t> open_ends_;
  std::vector<LabelIds> labels_;
  Ids names_, categories_, keys_, strings_;
  ProtoBuffer out_, newly_interned_;
  std::string padded_, scratch_;
};

}  // namespace tickline
