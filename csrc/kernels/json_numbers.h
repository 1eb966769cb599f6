// Decimal text to numbers. Times never pass through a double, which would drop nanoseconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tickline::json {

// `text` times 1000, rounded half to even. Empty if that is no number or needs over 63 bits.
std::optional<int64_t> thousandths(std::string_view text);

// Empty unless `text` is a whole number that fits; "12", "12.0" and "1.2e1" all are.
std::optional<int64_t> whole_number(std::string_view text);

// The value of a spelling of inf or nan, in any case and with any sign.
std::optional<double> non_finite(std::string_view text);

// Any number, finite or not.
std::optional<double> real_number(std::string_view text);

}  // namespace tickline::json
