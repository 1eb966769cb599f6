#include "kernels/template.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <stdexcept>

#include "core/json_text.h"

namespace tickline {
namespace {

using Piece = Template::Piece;

int64_t value_at(const Piece& piece, size_t index) {
  return piece.narrow_values.empty() ? piece.wide_values[index] : piece.narrow_values[index];
}

// A memcpy of a fixed size is inlined. Short texts are therefore copied as this many bytes, and the
// excess is overwritten by the next piece.
constexpr size_t kShortText = 48;

char* write_text(char* out, const char* text, size_t size, size_t readable) {
  if (size <= kShortText && readable >= kShortText) [[likely]] {
    std::memcpy(out, text, kShortText);
  } else {
    std::memcpy(out, text, size);
  }
  return out + size;
}

char* write_prefix(char* out, const Piece& piece) {
  const std::string& prefix = piece.prefix;
  return write_text(out, prefix.data(), prefix.size() - kShortText, prefix.size());
}

char* write_microseconds(char* out, int64_t nanoseconds) {
  auto magnitude = static_cast<uint64_t>(nanoseconds);
  if (nanoseconds < 0) {
    *out++ = '-';
    magnitude = -magnitude;
  }
  out = std::to_chars(out, out + json::kMaxNumberBytes, magnitude / 1000).ptr;
  auto fraction = static_cast<unsigned>(magnitude % 1000);
  *out++ = '.';
  for (unsigned digit : {fraction / 100, fraction / 10 % 10, fraction % 10}) {
    *out++ = static_cast<char>('0' + digit);
  }
  return out;
}

char* write_value(char* out, const Piece& piece, size_t index) {
  switch (piece.format) {
    case Template::Format::kInteger:
      return std::to_chars(out, out + json::kMaxNumberBytes, value_at(piece, index)).ptr;
    case Template::Format::kMicroseconds:
      return write_microseconds(out, value_at(piece, index));
    case Template::Format::kReal:
      return json::write_real(out, std::bit_cast<double>(value_at(piece, index)));
    case Template::Format::kLookup: {
      const int64_t* bounds = &piece.offsets[value_at(piece, index)];
      return write_text(out, piece.blob.data() + bounds[0], bounds[1] - bounds[0],
                        piece.blob.size() - bounds[0]);
    }
    default:
      return out;
  }
}

size_t longest_text(const Piece& piece, size_t values) {
  int64_t longest = 0;
  for (size_t index = 0; index < values; ++index) {
    auto id = static_cast<size_t>(value_at(piece, index));
    if (piece.offsets.empty() || id >= piece.offsets.size() - 1) {
      throw std::invalid_argument("a template's column refers to a string that does not exist");
    }
    longest = std::max(longest, piece.offsets[id + 1] - piece.offsets[id]);
  }
  return static_cast<size_t>(longest);
}

}  // namespace

void Template::add(Piece piece) {
  size_t values = piece.wide_values.size() + piece.narrow_values.size();
  bool has_value = piece.format >= Format::kInteger && piece.format <= Format::kLookup;
  if (has_value && values != (piece.rows.empty() ? rows_ : piece.rows.size())) {
    throw std::invalid_argument("a template's columns differ in length");
  }
  // Pad the prefix for write_text(). The padding also adds room for its excess to `longest_row_`.
  piece.prefix.append(kShortText, '\0');
  longest_row_ += piece.prefix.size() + json::kMaxNumberBytes;
  if (piece.format == Format::kLookup) longest_row_ += longest_text(piece, values);
  pieces_.push_back(std::move(piece));
}

std::string_view Template::render(size_t first, size_t last) {
  std::vector<size_t> next;  // for each sparse piece, the index of its next value
  for (const Piece& piece : pieces_) {
    auto at = std::lower_bound(piece.rows.begin(), piece.rows.end(), static_cast<int64_t>(first));
    next.push_back(at - piece.rows.begin());
  }

  size_t used = 0, room = 0;
  for (size_t row = first; row < std::min(last, rows_); ++row) {
    if (room - used < longest_row_) buffer_.reserve(room = 2 * (used + longest_row_));
    char* out = buffer_.data() + used;
    char* members = out;
    for (size_t at = 0; at < pieces_.size(); ++at) {
      const Piece& piece = pieces_[at];
      size_t index = row;
      if (!piece.rows.empty()) {
        index = next[at];
        if (index == piece.rows.size() || piece.rows[index] != static_cast<int64_t>(row)) continue;
        ++next[at];
      }
      out = write_value(write_prefix(out, piece), piece, index);
      if (piece.format == Format::kOpenObject) {
        members = out;
      } else if (piece.format == Format::kCloseObject) {
        // The opening brace replaces the first member's comma. With no members, it needs its own
        // byte.
        out += out == members;
        *members = '{';
        *out++ = '}';
      }
    }
    used = out - buffer_.data();
  }
  return {buffer_.data(), used};
}

}  // namespace tickline
