// Writes values as strict JSON. Both the recording of arguments and the trace writers use this.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tickline::json {

inline constexpr size_t kMaxNumberBytes = 32;

// Writes the shortest text that parses back to `value`, and returns its end. Infinity and NaN are
// written as strings.
inline char* write_real(char* out, double value) {
  if (std::isfinite(value)) return std::to_chars(out, out + kMaxNumberBytes, value).ptr;
  std::string_view word = std::isnan(value) ? "\"nan\"" : value > 0 ? "\"inf\"" : "\"-inf\"";
  std::memcpy(out, word.data(), word.size());
  return out + word.size();
}

inline void append_integer(std::string& out, int64_t value) {
  char digits[kMaxNumberBytes];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
}

// A whole number keeps a decimal point, so that it reads back as a float.
inline void append_real(std::string& out, double value) {
  char digits[kMaxNumberBytes];
  std::string_view text(digits, write_real(digits, value));
  out += text;
  if (text.find_first_of(".e\"") == text.npos) out += ".0";
}

// The length of the well-formed UTF-8 sequence that `text` starts with, or 0.
inline size_t utf8_length(std::string_view text) {
  auto byte = [&](size_t at) { return static_cast<unsigned char>(text[at]); };
  unsigned char lead = byte(0);
  if (lead < 0x80) return 1;
  size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
  if (length == 0 || length > text.size()) return 0;
  // These bounds rule out overlong forms, surrogates and code points past U+10FFFF.
  unsigned char lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned char highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  for (size_t at = 2; at < length; ++at) {
    if ((byte(at) & 0xC0) != 0x80) return 0;
  }
  return length;
}

// Quotes and escapes `text`. Bytes that are not UTF-8 become U+FFFD.
inline void append_string(std::string& out, std::string_view text) {
  out += '"';
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    auto byte = static_cast<unsigned char>(text[at]);
    size_t plain = byte < 0x20 || byte == '"' || byte == '\\' ? 0 : utf8_length(text.substr(at));
    if (plain) {
      at += plain;
      continue;
    }
    out += text.substr(copied, at - copied);
    copied = ++at;
    if (byte >= 0x80) {
      out += "\xEF\xBF\xBD";
    } else if (size_t known = std::string_view("\"\\\n\r\t").find(byte); known != text.npos) {
      out += {'\\', "\"\\nrt"[known]};
    } else {
      out += {'\\', 'u', '0', '0', "01"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
  }
  out += text.substr(copied);
  out += '"';
}

}  // namespace tickline::json
