#include "kernels/json_numbers.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>

#include "kernels/json_cursor.h"

namespace tickline::json {
namespace {

struct Decimal {
  bool negative = false;
  std::string_view whole, fraction;
  int64_t exponent = 0;

  int64_t digits() const { return static_cast<int64_t>(whole.size() + fraction.size()); }

  int digit(int64_t index) const {
    auto at = static_cast<size_t>(index);
    if (index < 0 || index >= digits()) return 0;
    return (at < whole.size() ? whole[at] : fraction[at - whole.size()]) - '0';
  }
};

bool take_sign(std::string_view& text) {
  bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::string_view take_digits(std::string_view& text) {
  auto count = static_cast<size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
  std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

std::optional<Decimal> split(std::string_view text) {
  constexpr int64_t kFarOutOfRange = int64_t{1} << 40;
  Decimal number;
  number.negative = take_sign(text);
  number.whole = take_digits(text);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    number.fraction = take_digits(text);
  }
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    bool negative = take_sign(text);
    if (text.empty()) return {};
    for (char digit : take_digits(text)) {
      number.exponent = std::min(number.exponent * 10 + (digit - '0'), kFarOutOfRange);
    }
    if (negative) number.exponent = -number.exponent;
  }
  if (!text.empty() || number.digits() == 0) return {};
  return number;
}

// Returns `text` times ten to the `power`. This is the slow path, for numbers in any form.
[[gnu::noinline]] std::optional<int64_t> scaled(std::string_view text, int power, bool may_round) {
  std::optional<Decimal> number = split(text);
  if (!number) return {};
  int64_t point = static_cast<int64_t>(number->whole.size()) + number->exponent + power;
  int64_t value = 0;
  for (int64_t at = 0; at < point && (value != 0 || at < number->digits()); ++at) {
    if (__builtin_mul_overflow(value, 10, &value)) return {};
    if (__builtin_add_overflow(value, number->digit(at), &value)) return {};
  }
  int next = number->digit(point);
  bool rest = false;
  for (int64_t at = std::max<int64_t>(point + 1, 0); at < number->digits(); ++at) {
    rest |= number->digit(at) != 0;
  }
  if (!may_round && (next != 0 || rest)) return {};
  bool up = next > 5 || (next == 5 && (rest || value % 2 == 1));
  if (__builtin_add_overflow(value, int64_t{up}, &value)) return {};
  return number->negative ? -value : value;
}

// Appends decimal digits to `value`, eight at a time where possible. The caller must check that
// there were too few to overflow.
[[gnu::always_inline]] inline const char* read_digits(const char* at, const char* end,
                                                      uint64_t& value) {
  constexpr uint64_t kEach = 0x0101010101010101;
  for (uint64_t word; end - at >= 8; at += 8) {
    std::memcpy(&word, at, sizeof word);
    word ^= kEach * '0';
    if ((word | (word + kEach * 6)) & kEach * 0xF0) break;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    value = value * 100'000'000 + ((word * 10'000 + (word >> 32)) & 0xFFFFFFFF);
  }
  for (; at != end && is_digit(*at); ++at) value = value * 10 + static_cast<unsigned>(*at - '0');
  return at;
}

}  // namespace

std::optional<int64_t> thousandths(std::string_view text) {
  // The fast path handles up to 16 digits, followed by either no decimals or exactly three.
  const char* end = text.data() + text.size();
  uint64_t value = 0;
  const char* at = read_digits(text.data(), end, value);
  if (at != text.data() && at - text.data() <= 16) {
    if (at == end) {
      value *= 1000;
    } else if (end - at == 4 && *at == '.') {
      at = read_digits(at + 1, end, value);
    }
    if (at == end && value >> 63 == 0) return static_cast<int64_t>(value);
  }
  return scaled(text, 3, true);
}

std::optional<int64_t> whole_number(std::string_view text) {
  const char* end = text.data() + text.size();
  uint64_t value = 0;
  if (!text.empty() && text.size() <= 18 && read_digits(text.data(), end, value) == end) {
    return static_cast<int64_t>(value);
  }
  return scaled(text, 0, false);
}

std::optional<double> non_finite(std::string_view text) {
  using Limits = std::numeric_limits<double>;
  bool negative = take_sign(text);
  auto spells = [&](std::string_view word) {
    return std::ranges::equal(text, word, [](char a, char b) { return (a | 0x20) == b; });
  };
  if (spells("nan")) return Limits::quiet_NaN();
  if (!spells("inf") && !spells("infinity")) return {};
  return negative ? -Limits::infinity() : Limits::infinity();
}

std::optional<double> real_number(std::string_view text) {
  double value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return value;
  return non_finite(text);
}

}  // namespace tickline::json
