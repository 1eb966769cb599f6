// Parses decimal numbers. Times never pass through a double, which would lose nanoseconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tickline::json {

// Returns `text` times 1000, rounded half to even. Returns nothing if `text` is not a number or the
// result needs more than 63 bits.
std::optional<int64_t> thousandths(std::string_view text);

// Returns nothing unless `text` is a whole number that fits. "12", "12.0" and "1.2e1" all qualify.
std::optional<int64_t> whole_number(std::string_view text);

// Parses "inf", "infinity" or "nan", in any case and with an optional sign.
std::optional<double> non_finite(std::string_view text);

// Parses any number, finite or not.
std::optional<double> real_number(std::string_view text);

}  // namespace tickline::json
