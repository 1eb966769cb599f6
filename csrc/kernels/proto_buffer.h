// Writes protobuf's wire format in a single forward pass.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "kernels/column.h"

namespace tickline {

class ProtoBuffer {
 public:
  void integer(uint32_t field, uint64_t value) {
    finish(varint(varint(room(kMaxHeadBytes), field << 3), value));
  }

  void fixed(uint32_t field, uint64_t bits) {
    static_assert(std::endian::native == std::endian::little);
    char* out = varint(room(kMaxHeadBytes), field << 3 | 1);
    std::memcpy(out, &bits, sizeof bits);
    finish(out + sizeof bits);
  }

  void bytes(uint32_t field, std::string_view text) {
    char* out = varint(varint(room(kMaxHeadBytes + text.size()), field << 3 | 2), text.size());
    finish(out + text.copy(out, text.size()));
  }

  // `fill` writes the fields of a nested message. One byte is reserved for its length, because
  // nearly all messages are short. A longer one is moved afterwards to make room.
  template <class Fill>
  void message(uint32_t field, Fill fill) {
    finish(varint(room(kMaxHeadBytes), field << 3 | 2) + 1);
    size_t first = size_;
    fill();
    if (size_ - first < 0x80) [[likely]] {
      data_[first - 1] = static_cast<char>(size_ - first);
    } else {
      write_long_length(first);
    }
  }

  std::string_view view() const { return {data_.data(), size_}; }
  size_t size() const { return size_; }
  void clear() { size_ = 0; }

 private:
  static constexpr size_t kMaxHeadBytes = 16;  // a tag and a varint

  static char* varint(char* out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out++ = static_cast<char>(value);
    return out;
  }

  char* room(size_t bytes) {
    if (capacity_ - size_ < bytes) [[unlikely]] {
      data_.reserve(capacity_ = 2 * (size_ + bytes));
    }
    return data_.data() + size_;
  }

  void finish(const char* end) { size_ = end - data_.data(); }

  [[gnu::noinline]] void write_long_length(size_t first) {
    size_t length = size_ - first, extra = (std::bit_width(length) - 1) / 7;
    room(extra);
    std::memmove(&data_[first + extra], &data_[first], length);
    varint(&data_[first - 1], length);
    size_ += extra;
  }

  Column<char> data_;
  size_t size_ = 0, capacity_ = 0;
};

}  // namespace tickline
