#include "kernels/json_strings.h"

#include <charconv>
#include <optional>

#include "core/json_text.h"
#include "kernels/json_numbers.h"

namespace tickline::json {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
// Python refuses to parse an integer with thousands of digits, so a longer number than this is
// written as a string.
constexpr size_t kLongestNumber = 400;

// Returns the UTF-16 code unit of the `\uXXXX` escape at the start of `raw`, if there is one.
std::optional<uint32_t> code_unit(std::string_view raw) {
  if (raw.size() < 6 || !raw.starts_with("\\u")) return {};
  uint32_t unit = 0;
  if (std::from_chars(raw.data() + 2, raw.data() + 6, unit, 16).ptr != raw.data() + 6) return {};
  return unit;
}

std::string_view encode(uint32_t code, char (&bytes)[4]) {
  size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  for (size_t at = length - 1; at > 0; --at, code >>= 6) {
    bytes[at] = static_cast<char>(0x80 | (code & 0x3F));
  }
  bytes[0] = static_cast<char>(length == 1 ? code : 0xFF00 >> length | code);
  return {bytes, length};
}

// Reads the escape that `raw` starts with, and returns its length.
template <class Emit>
size_t unescape(std::string_view raw, StringFaults& faults, Emit emit) {
  constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
  if (size_t known = raw.size() > 1 ? kLetters.find(raw[1]) : raw.npos; known != raw.npos) {
    emit(kMeanings.substr(known, 1));
    return 2;
  }
  std::optional<uint32_t> unit = code_unit(raw);
  if (!unit) {
    faults.bad_escapes = true;
    emit("\\");
    return 1;
  }
  char bytes[4];
  if (*unit < 0xD800 || *unit > 0xDFFF) {
    emit(encode(*unit, bytes));
    return 6;
  }
  uint32_t low = code_unit(raw.substr(6)).value_or(0);
  if (*unit < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF) {
    emit(encode(0x10000 + ((*unit & 0x3FF) << 10 | (low & 0x3FF)), bytes));
    return 12;
  }
  faults.bad_encoding = true;
  emit(kReplacement);
  return 6;
}

template <class Emit>
StringFaults walk(std::string_view raw, Emit emit) {
  StringFaults faults;
  while (!raw.empty()) {
    // This cannot run past `raw`, because the string's closing quote follows it.
    auto length = static_cast<size_t>(skip_plain_text(raw.data()) - raw.data());
    if (length > 0) {
      emit(raw.substr(0, length));
    } else if (raw[0] == '\\') {
      length = unescape(raw, faults, emit);
    } else if ((length = utf8_length(raw)) > 0) {
      faults.bad_escapes |= length == 1;
      emit(raw.substr(0, length));
    } else {
      faults.bad_encoding = true;
      emit(kReplacement);
      length = 1;
    }
    raw.remove_prefix(length);
  }
  return faults;
}

void append_quoted(std::string& out, std::string_view plain) {
  out += '"';
  out += plain;
  out += '"';
}

// Copies the next value in one pass. Scanning each nested value before copying it would take
// quadratic time.
void append_next(std::string& out, Cursor& cursor) {
  char opener = cursor.peek();
  if (opener != '{' && opener != '[') return append_strict(out, cursor.value(0));
  char closer = opener == '{' ? '}' : ']';
  out += opener;
  for (bool more = cursor.enter(closer); more;) {
    if (opener == '{') {
      append_strict(out, cursor.key());
      out += ':';
    }
    append_next(out, cursor);
    if ((more = cursor.more(closer))) out += ',';
  }
  out += closer;
}

}  // namespace

StringFaults find_faults(std::string_view raw) {
  return walk(raw, [](std::string_view) {});
}

std::string_view decode(std::string_view raw, std::string& scratch) {
  scratch.clear();
  walk(raw, [&](std::string_view piece) { scratch += piece; });
  return scratch;
}

std::string_view text_of_slow(Value value, std::string& scratch) {
  if (value.is_string()) return decode(value.text(), scratch);
  if (value.type != Type::kObject && value.type != Type::kArray) return value.text();
  scratch.clear();
  append_strict(scratch, value);
  return scratch;
}

void append_strict(std::string& out, Value value) {
  switch (value.type) {
    case Type::kString:
      return append_quoted(out, value.text());
    case Type::kStringToDecode: {
      std::string scratch;
      return append_string(out, decode(value.text(), scratch));
    }
    case Type::kNonFinite:
      return append_real(out, *non_finite(value.text()));
    case Type::kObject:
    case Type::kArray: {
      Text text{value.data + value.size};
      Cursor cursor(value.data, text);
      return append_next(out, cursor);
    }
    default:
      if (value.size > kLongestNumber) return append_quoted(out, value.text());
      out += value.text();
  }
}

void append_member(std::string& members, Value key, Value value) {
  if (!members.empty()) members += ',';
  append_strict(members, key);
  members += ':';
  append_strict(members, value);
}

}  // namespace tickline::json
