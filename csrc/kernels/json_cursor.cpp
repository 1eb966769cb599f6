#include "kernels/json_cursor.h"

#include "kernels/json_numbers.h"
#include "kernels/json_strings.h"

namespace tickline::json {
namespace {

constexpr ptrdiff_t kLongestWord = sizeof "-Infinity";

bool is_letter(char byte) { return static_cast<unsigned char>((byte | 0x20) - 'a') < 26; }

const char* skip_container(const char* first, Text& text, size_t depth) {
  if (depth >= kMaxDepth) fail(first, nullptr);
  Cursor cursor(first, text);
  if (*first == '[') {
    for (bool more = cursor.enter(']'); more; more = cursor.more(']')) cursor.value(depth + 1);
  } else {
    for (bool more = cursor.enter('}'); more; more = cursor.more('}')) {
      cursor.key();
      cursor.value(depth + 1);
    }
  }
  return cursor.position();
}

}  // namespace

void fail(const char* at, const char* expected) { throw Fault{at, expected}; }

Value scan_string_to_decode(const char* first, Text& text) {
  const char* at = first;
  while (*(at = skip_plain_text(at)) != '"') {
    if (at >= text.end) fail(at, "'\"'");
    at += *at == '\\' ? 2 : 1;
  }
  Value found{first, static_cast<size_t>(at - first), Type::kStringToDecode};
  StringFaults faults = find_faults(found.text());
  text.repairs.bad_encoding += faults.bad_encoding;
  text.repairs.bad_escapes += faults.bad_escapes;
  return found;
}

Value scan_word(const char* first, Text& text) {
  const char* last = first + (*first == '-' || *first == '+');
  while (is_letter(*last) && last - first <= kLongestWord) ++last;
  if (last >= text.end) fail(last, "the rest of a value");
  Value word{first, static_cast<size_t>(last - first), Type::kNull};
  if (word.text() == "null") return word;
  if (word.text() == "true" || word.text() == "false") {
    word.type = Type::kBoolean;
    return word;
  }
  if (!non_finite(word.text())) fail(first, "a value");
  ++text.repairs.non_finite;
  word.type = Type::kNonFinite;
  return word;
}

Value scan_container(const char* first, Text& text, size_t depth) {
  auto size = static_cast<size_t>(skip_container(first, text, depth) - first);
  return {first, size, *first == '{' ? Type::kObject : Type::kArray};
}

}  // namespace tickline::json
