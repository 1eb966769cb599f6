#include "kernels/chrome_scanner.h"

#include <algorithm>
#include <cstring>

#include "kernels/json_strings.h"

namespace tickline::chrome {
namespace {

using Cause = ScanError::Cause;

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr char kZeros[json::kPadding] = {};

// A number that reaches the end of the buffered text may continue in the next piece.
void require_whole(json::Value value, const json::Text& text) {
  if (value.type == json::Type::kNumber && value.data + value.size >= text.end) {
    json::fail(text.end, "the rest of a number");
  }
}

}  // namespace

Scanner::Scanner(std::vector<Rule> rules, bool keep_args, size_t longest_value)
    : tables(std::move(rules), keep_args), longest_value_(longest_value) {}

void Scanner::feed(std::string_view piece) {
  buffer_.append(piece);
  if (buffer_.size() >= retry_at_) scan();
}

void Scanner::finish() {
  scan();
  tables.finish();
}

void Scanner::scan() {
  size_t size = buffer_.size();
  buffer_.append(kZeros);
  json::Text text{buffer_.data() + size, repairs};
  const char* at = buffer_.data();
  try {
    for (;;) {
      json::Cursor cursor(at, text);
      cursor.peek();
      if ((at = cursor.position()) == text.end) break;
      const char* next = step(at, text);
      if (static_cast<size_t>(next - at) > longest_value_) {
        throw ScanError{Cause::kTooLong, offset_of(at)};
      }
      at = next;
      repairs = text.repairs;
    }
  } catch (const json::Fault& fault) {
    if (static_cast<size_t>(std::min(fault.at, text.end) - at) > longest_value_) {
      throw ScanError{Cause::kTooLong, offset_of(at)};
    }
    if (!fault.expected) throw ScanError{Cause::kTooDeep, offset_of(fault.at)};
    if (fault.at < text.end) throw ScanError{Cause::kSyntax, offset_of(fault.at), fault.expected};
  }
  auto left = static_cast<size_t>(text.end - at);
  consumed_ = offset_of(at);
  std::memmove(buffer_.data(), at, left);
  buffer_.truncate(left);
  retry_at_ = std::min(2 * left, longest_value_ + 1);
}

const char* Scanner::step(const char* at, json::Text& text) {
  switch (state_) {
    case State::kFirstEvent:
    case State::kEvent:
      if (*at != ']') return read_event(at, text);
      text.repairs.trailing_commas += state_ == State::kEvent;
      return close_events(at);
    case State::kAfterEvent:
      if (*at == ']') return close_events(at);
      if (*at != ',') json::fail(at, "',' or ']'");
      state_ = State::kEvent;
      return at + 1;
    case State::kFirstMember:
    case State::kMember:
      if (*at != '}') return read_member(at, text);
      text.repairs.trailing_commas += state_ == State::kMember;
      state_ = State::kAfterDocument;
      return at + 1;
    case State::kAfterMember:
      if (*at != ',' && *at != '}') json::fail(at, "',' or '}'");
      state_ = *at == ',' ? State::kMember : State::kAfterDocument;
      return at + 1;
    case State::kBeforeDocument:
      return open_document(at, text);
    default:
      json::fail(at, "the end of the file");
  }
}

const char* Scanner::open_document(const char* at, json::Text& text) {
  std::string_view head(at, std::min<size_t>(text.end - at, kByteOrderMark.size()));
  if (head == kByteOrderMark) return at + head.size();
  if (kByteOrderMark.starts_with(head)) json::fail(text.end, "the rest of a byte-order mark");
  if (*at != '{' && *at != '[') json::fail(at, "'{' or '['");
  has_events = is_bare_array = *at == '[';
  state_ = is_bare_array ? State::kFirstEvent : State::kFirstMember;
  return at + 1;
}

const char* Scanner::read_member(const char* at, json::Text& text) {
  json::Cursor cursor(at, text);
  json::Value key = cursor.key();
  std::string scratch;
  std::string_view name = json::text_of(key, scratch);
  if (name == "traceEvents" && cursor.take('[')) {
    has_events = true;
    state_ = State::kFirstEvent;
    return cursor.position();
  }
  // Report an execution trace without reading its nodes, because that array can be gigabytes long.
  if (name == "nodes" && has_schema_ && !has_events) {
    throw ScanError{Cause::kExecutionTrace, offset_of(at)};
  }
  json::Value value = cursor.value(1);
  require_whole(value, text);
  has_schema_ |= name == "schema";
  json::append_member(metadata, key, value);
  state_ = State::kAfterMember;
  return cursor.position();
}

const char* Scanner::read_event(const char* at, json::Text& text) {
  if (*at == '{') [[likely]] {
    at = parse_event(at, text, event_);
    tables.add(event_);
  } else {
    json::Cursor cursor(at, text);
    require_whole(cursor.value(2), text);
    tables.skip_non_event();
    at = cursor.position();
  }
  state_ = State::kAfterEvent;
  return at;
}

const char* Scanner::close_events(const char* at) {
  state_ = is_bare_array ? State::kAfterDocument : State::kAfterMember;
  return at + 1;
}

}  // namespace tickline::chrome
