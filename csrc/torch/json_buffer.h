#pragma once

#include <algorithm>
#include <charconv>
#include <string_view>
#include <vector>

#include "tickline_bridge.h"

namespace tickline::bridge {

inline const tickline_bridge_api* g_api;

inline tickline_text text_of(std::string_view text) { return {text.data(), text.size()}; }

// Builds JSON text, at a cost of little more than one store per character.
class JsonBuffer {
 public:
  void clear() { size_ = 0; }
  std::string_view view() const { return {bytes_.data(), size_}; }

  JsonBuffer& raw(std::string_view text) {
    return finish(std::copy(text.begin(), text.end(), room(text.size())));
  }

  // Appends a comma, unless the next item is the first in the buffer, a list or an object.
  JsonBuffer& next() {
    char last = size_ ? bytes_[size_ - 1] : '[';
    return last == '[' || last == '{' ? *this : raw(",");
  }

  JsonBuffer& integer(int64_t value) {
    char* out = room(kNumberBytes);
    return finish(std::to_chars(out, out + kNumberBytes, value).ptr);
  }

  JsonBuffer& real(double value) { return finish(g_api->write_real(room(kNumberBytes), value)); }

  JsonBuffer& string(std::string_view text) {
    return finish(g_api->write_string(room(6 * text.size() + kNumberBytes), text_of(text)));
  }

  template <class Range, class Write>
  JsonBuffer& list(const Range& items, Write write) {
    raw("[");
    for (const auto& item : items) {
      next();
      write(item);
    }
    return raw("]");
  }

  template <class Range>
  JsonBuffer& integers(const Range& values) {
    return list(values, [&](int64_t value) { integer(value); });
  }

 private:
  static constexpr size_t kNumberBytes = 32;

  char* room(size_t bytes) {
    if (bytes_.size() - size_ < bytes) [[unlikely]] {
      bytes_.resize(2 * (size_ + bytes));
    }
    return bytes_.data() + size_;
  }

  JsonBuffer& finish(char* end) {
    size_ = end - bytes_.data();
    return *this;
  }

  std::vector<char> bytes_;
  size_t size_ = 0;
};

}  // namespace tickline::bridge
