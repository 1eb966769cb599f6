// Walks over JSON text without building a tree. It tolerates the mistakes that trace writers make.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace tickline::json {

// Text must be followed by this many NUL bytes, so that no loop needs to test for its end.
inline constexpr size_t kPadding = 32;
inline constexpr size_t kMaxDepth = 256;

// Thrown at a syntax error. If `at` is at the end of the text, it means only that more input is
// needed.
struct Fault {
  const char* at;
  const char* expected;  // null for nesting past kMaxDepth
};

struct Repairs {
  int64_t non_finite = 0;       // bare NaN or inf
  int64_t bad_encoding = 0;     // strings that are not UTF-8 or hold a lone surrogate
  int64_t bad_escapes = 0;      // strings with a raw control character or a stray backslash
  int64_t trailing_commas = 0;  // before a closing bracket
};

enum class Type : uint8_t {
  kString,
  kStringToDecode,  // has escapes or faults, so its text must be decoded
  kNumber,
  kNonFinite,
  kBoolean,
  kNull,
  kObject,
  kArray,
};

// A view of one JSON value. It has no default initialisers, so that an array of them is free to
// construct.
struct Value {
  const char* data;  // for a string, the text between the quotes
  size_t size;
  Type type;

  std::string_view text() const { return {data, size}; }
  bool is_string() const { return type <= Type::kStringToDecode; }
};

// Returns the first byte that is a quote, a backslash, a control character or not ASCII.
inline const char* skip_plain_text(const char* at) {
#if defined(__SSE2__)
  for (;; at += 16) {
    __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
    __m128i marks = _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')),
                                 _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
    // The comparison is signed, so it also finds the bytes from 0x80 up.
    marks = _mm_or_si128(marks, _mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')));
    if (unsigned found = _mm_movemask_epi8(marks)) return at + std::countr_zero(found);
  }
#else
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kEach = 0x0101010101010101;
  for (;; at += 8) {
    uint64_t word;
    std::memcpy(&word, at, sizeof word);
    // A borrow can mark a byte wrongly, but only after a correctly marked one, and we use the
    // first.
    uint64_t marks = word | (word - kEach * ' ') | ((word ^ kEach * '"') - kEach) |
                     ((word ^ kEach * '\\') - kEach);
    if (uint64_t found = marks & kEach * 0x80) return at + std::countr_zero(found) / 8;
  }
#endif
}

inline bool is_digit(char byte) { return static_cast<unsigned char>(byte - '0') < 10; }

// The state that a cursor shares with its slow paths. It is separate from the cursor so that the
// cursor's position can stay in a register.
struct Text {
  const char* end;
  Repairs repairs;
};

// The slow paths. Each scans the value that starts at `first`, and the result's size tells where it
// ends.
Value scan_string_to_decode(const char* first, Text& text);
Value scan_word(const char* first, Text& text);
Value scan_container(const char* first, Text& text, size_t depth);

[[noreturn]] void fail(const char* at, const char* expected);

class Cursor {
 public:
  Cursor(const char* at, Text& text) : at_(at), text_(text) {}

  const char* position() const { return at_; }

  // Skips white space, and returns the next byte without consuming it.
  [[gnu::always_inline]] char peek() {
    for (;; ++at_) {
      char byte = *at_;
      if (byte > ' ') return byte;
      if (byte != ' ' && byte != '\n' && byte != '\r' && byte != '\t') return byte;
    }
  }

  [[gnu::always_inline]] bool take(char wanted) {
    if (*at_ != wanted && peek() != wanted) return false;
    ++at_;
    return true;
  }

  // Consumes `literal` if it comes next. It must be no longer than the padding.
  template <size_t kSize>
  [[gnu::always_inline]] bool take_literal(const char (&literal)[kSize]) {
    static_assert(kSize <= kPadding);
    if (std::memcmp(at_, literal, kSize - 1) != 0) return false;
    at_ += kSize - 1;
    return true;
  }

  // Reads `"key":`.
  [[gnu::always_inline]] Value key() {
    if (peek() != '"') fail(at_, "a key in quotes");
    Value name = string();
    if (!take(':')) fail(at_, "':'");
    return name;
  }

  // `depth` is the number of containers around the value.
  [[gnu::always_inline]] Value value(size_t depth) {
    char first = peek();
    if (first == '"') return string();
    if (is_digit(first) || (first == '-' && is_digit(at_[1]))) return number();
    bool nests = first == '{' || first == '[';
    Value found = nests ? scan_container(at_, text_, depth) : scan_word(at_, text_);
    at_ += found.size;
    return found;
  }

  // Call after each item of a container. Returns whether another follows; if not, the closing
  // bracket has been consumed.
  [[gnu::always_inline]] bool more(char closer) {
    if (take(',')) {
      if (!take_after_space(closer)) return true;
      ++text_.repairs.trailing_commas;
    } else if (!take(closer)) {
      fail(at_, closer == '}' ? "',' or '}'" : "',' or ']'");
    }
    return false;
  }

  // Enters the container that peek() has found, and returns whether it has any items.
  [[gnu::always_inline]] bool enter(char closer) {
    ++at_;
    return !take_after_space(closer);
  }

 private:
  [[gnu::always_inline]] bool take_after_space(char wanted) {
    return peek() == wanted && take(wanted);
  }

  [[gnu::always_inline]] Value string() {
    const char* first = at_ + 1;
    const char* last = skip_plain_text(first);
    Value found{first, static_cast<size_t>(last - first), Type::kString};
    if (*last != '"') [[unlikely]] {
      found = scan_string_to_decode(first, text_);
    }
    at_ = first + found.size + 1;
    return found;
  }

  [[gnu::always_inline]] Value number() {
    const char* first = at_;
    if (*at_ == '-') ++at_;
    if (*at_++ != '0') {
      while (is_digit(*at_)) ++at_;
    }
    if (*at_ == '.') {
      ++at_;
      digits();
    }
    if ((*at_ | 0x20) == 'e') [[unlikely]] {
      at_ += 1 + (at_[1] == '+' || at_[1] == '-');
      digits();
    }
    return {first, static_cast<size_t>(at_ - first), Type::kNumber};
  }

  [[gnu::always_inline]] void digits() {
    if (!is_digit(*at_)) fail(at_, "a digit");
    while (is_digit(*at_)) ++at_;
  }

  const char* at_;
  Text& text_;
};

// Calls visit(key, value) for each member of an object that a cursor has already accepted.
template <class Visit>
void for_each_member(Value object, Visit visit) {
  Text text{object.data + object.size};
  Cursor cursor(object.data, text);
  for (bool more = cursor.enter('}'); more; more = cursor.more('}')) {
    Value key = cursor.key();
    visit(key, cursor.value(0));
  }
}

}  // namespace tickline::json
