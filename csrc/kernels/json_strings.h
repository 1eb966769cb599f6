// Converts the JSON that other tools write into valid UTF-8 and strict JSON.
#pragma once

#include <string>
#include <string_view>

#include "kernels/json_cursor.h"

namespace tickline::json {

struct StringFaults {
  bool bad_encoding = false;
  bool bad_escapes = false;
};

// `raw` is the text between a string's quotes.
StringFaults find_faults(std::string_view raw);

// Resolves the escapes in `raw`. Invalid UTF-8 becomes U+FFFD, and a backslash that does not start
// a valid escape is kept as it is.
std::string_view decode(std::string_view raw, std::string& scratch);

// Returns a string's decoded text, or any other value as strict JSON. The result may point into
// `scratch`.
std::string_view text_of_slow(Value value, std::string& scratch);

inline std::string_view text_of(Value value, std::string& scratch) {
  bool as_written = value.type == Type::kString || value.type == Type::kNumber;
  return as_written ? value.text() : text_of_slow(value, scratch);
}

// Appends the value as strict JSON without white space.
void append_strict(std::string& out, Value value);

// Appends `"key":value`, after a comma unless `members` is empty.
void append_member(std::string& members, Value key, Value value);

}  // namespace tickline::json
