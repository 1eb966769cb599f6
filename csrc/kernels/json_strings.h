// From other writers' JSON to valid UTF-8 and strict JSON.
#pragma once

#include <string>
#include <string_view>

#include "kernels/json_cursor.h"

namespace tickline::json {

struct StringFaults {
  bool bad_encoding = false;
  bool bad_escapes = false;
};

// `raw` is what lies between a string's quotes.
StringFaults find_faults(std::string_view raw);

// What is not UTF-8 becomes U+FFFD, and a backslash that starts no escape stands for itself.
std::string_view decode(std::string_view raw, std::string& scratch);

// A string's text, or any other value as strict JSON. It may lie in `scratch`.
std::string_view rough_text_of(Value value, std::string& scratch);

inline std::string_view text_of(Value value, std::string& scratch) {
  bool as_written = value.type == Type::kString || value.type == Type::kNumber;
  return as_written ? value.text() : rough_text_of(value, scratch);
}

// Appends the value as strict JSON without white space.
void append_strict(std::string& out, Value value);

// Appends `"key":value`, after a comma unless `members` is empty.
void append_member(std::string& members, Value key, Value value);

}  // namespace tickline::json
