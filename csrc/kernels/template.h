// Renders columns as text, by applying the same list of pieces to each row.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/column.h"

namespace tickline {

class Template {
 public:
  enum class Format {
    kLiteral,
    kInteger,
    kMicroseconds,  // the value is in nanoseconds, and is written without rounding
    kReal,          // the value holds the bits of a double
    kLookup,        // the value is an index into the piece's strings
    kOpenObject,    // the pieces up to kCloseObject are JSON members, each led by a comma
    kCloseObject,
  };

  // One part of a row: a fixed prefix, then a value. The arrays must outlive the template.
  struct Piece {
    Format format;
    std::string prefix;
    std::span<const int64_t> wide_values;
    std::span<const int32_t> narrow_values;
    std::span<const int64_t> rows;  // ascending; if not empty, only these rows have the piece
    std::span<const char> blob;
    std::span<const int64_t> offsets;
  };

  explicit Template(size_t rows) : rows_(rows) {}

  // Throws std::invalid_argument if the piece's columns differ in length or an index is out of
  // range.
  void add(Piece piece);

  // Renders the rows from `first` up to `last`. The result is valid until the next call.
  std::string_view render(size_t first, size_t last);

 private:
  size_t rows_;
  std::vector<Piece> pieces_;
  size_t longest_row_ = 0;
  Column<char> buffer_;
};

}  // namespace tickline
