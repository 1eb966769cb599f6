// A libFuzzer target for the Chrome trace scanner. In addition to what the sanitizers catch, it
// checks that the result does not depend on how the text was split, and that the kept JSON is
// strict.
#include <string>

#include "core/json_text.h"
#include "kernels/chrome_scanner.h"
#include "require.h"

namespace {

using namespace tickline;
using namespace tickline::chrome;

constexpr size_t kLongestValue = 2048;

std::vector<Rule> rules() {
  uint32_t host_args = ~(bit(Arg::kDevice) | bit(Arg::kStream));
  return {{Shape::kSlice, "kernel", {}, 1, Table::kSpans, ~uint32_t{0}},
          {Shape::kSlice, "Trace", {}, 2, Table::kOverlays, 0},
          {Shape::kSlice, {}, "dropped", 3, Table::kNone, 0},
          {Shape::kSlice, {}, {}, 4, Table::kSpans, host_args},
          {Shape::kInstant, {}, {}, 5, Table::kMarks, host_args},
          {Shape::kCounter, {}, {}, 6, Table::kMarks, 0},
          {Shape::kFlow, "fwdbwd", {}, 7, Table::kMarks, 0},
          {Shape::kOther, {}, {}, 8, Table::kMarks, 0}};
}

template <class T>
void append_bytes(std::string& out, const Column<T>& column) {
  if (column.size()) {
    out.append(reinterpret_cast<const char*>(column.data()), column.size() * sizeof(T));
  }
}

void require_utf8(std::string_view text) {
  for (size_t length; !text.empty(); text.remove_prefix(length)) {
    require((length = json::utf8_length(text)) > 0, "kept text is UTF-8");
  }
}

void require_strict_members(std::string_view members) {
  std::string object(1, '{');
  object.append(members).append(1, '}').append(json::kPadding, '\0');
  json::Text text{object.data() + members.size() + 2};
  json::Value whole = json::Cursor(object.data(), text).value(0);
  const json::Repairs& repairs = text.repairs;
  require(whole.size == members.size() + 2, "kept members make one object");
  require(
      !(repairs.non_finite | repairs.bad_encoding | repairs.bad_escapes | repairs.trailing_commas),
      "kept JSON needs no repair");
}

void check(const Tables& tables) {
  for (size_t id = 0; id < tables.texts.size(); ++id) require_utf8(tables.texts[id]);
  for (size_t id = 0; id < tables.args.size(); ++id) require_strict_members(tables.args[id]);
  for (const EventColumns& events : tables.events) {
    require_valid(events, tables.labels.size(), tables.tracks.size(), kLatestTime);
  }
}

// Returns everything that the scan found, as bytes that can be compared.
std::string scan(std::string_view text, size_t piece, bool keep_args) {
  Scanner scanner(rules(), keep_args, kLongestValue);
  try {
    for (size_t at = 0; at < text.size(); at += piece) scanner.feed(text.substr(at, piece));
    scanner.finish();
  } catch (const ScanError& error) {
    require(static_cast<size_t>(error.offset) < text.size(), "a fault lies within the text");
    return std::to_string(error.offset) + error.expected;
  }
  const Tables& tables = scanner.tables;
  check(tables);
  require_strict_members(scanner.metadata);
  std::string found = scanner.metadata;
  found.append(reinterpret_cast<const char*>(&tables.skipped), sizeof tables.skipped);
  found.append(reinterpret_cast<const char*>(&scanner.repairs), sizeof scanner.repairs);
  for (const TextTable* table :
       {&tables.texts, &tables.args, &tables.labels, &tables.metadata_events}) {
    append_bytes(found, table->blob);
  }
  for (const EventColumns& events : tables.events) {
    append_bytes(found, events.start);
    append_bytes(found, events.duration);
    for (const SparseColumn& column : events.extras) append_bytes(found, column.values);
  }
  return found;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view text(reinterpret_cast<const char*>(data), size);
  bool keep_args = size % 4 != 0;
  require(scan(text, size + 1, keep_args) == scan(text, 1 + size % 23, keep_args),
          "the pieces do not matter");
  return 0;
}
