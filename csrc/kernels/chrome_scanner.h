// Reads a Chrome trace incrementally. It buffers no more than one piece of input and one event.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/chrome_tables.h"
#include "kernels/column.h"

namespace tickline::chrome {

struct ScanError {
  enum class Cause { kSyntax, kTooDeep, kTooLong, kExecutionTrace } cause;
  int64_t offset;
  std::string expected;
};

class Scanner {
 public:
  // `longest_value` limits the size in bytes of an event, or of a member of the top-level object.
  Scanner(std::vector<Rule> rules, bool keep_args, size_t longest_value);

  // Both throw ScanError, after which the scanner must not be fed again.
  void feed(std::string_view piece);
  void finish();

  Tables tables;
  json::Repairs repairs;
  std::string metadata;  // the other members of the top-level object, as strict JSON
  bool is_bare_array = false;
  bool has_events = false;  // an array of events was found, possibly an empty one

  bool has_started() const { return state_ != State::kBeforeDocument; }
  bool is_complete() const { return state_ == State::kAfterDocument; }
  bool ends_within_value() const { return buffer_.size() > 0; }

 private:
  enum class State {
    kBeforeDocument,
    kFirstMember,
    kMember,
    kAfterMember,
    kFirstEvent,
    kEvent,
    kAfterEvent,
    kAfterDocument,
  };

  void scan();

  // Each of these parses one step from `at`, which must not be white space, and returns where the
  // next step begins. A step that runs out of text throws before it changes any state, so it can be
  // retried.
  const char* step(const char* at, json::Text& text);
  const char* open_document(const char* at, json::Text& text);
  const char* read_member(const char* at, json::Text& text);
  const char* read_event(const char* at, json::Text& text);
  const char* close_events(const char* at);

  int64_t offset_of(const char* at) const { return consumed_ + (at - buffer_.data()); }

  size_t longest_value_;
  State state_ = State::kBeforeDocument;
  Column<char> buffer_;   // starts with the step that last ran out of text
  int64_t consumed_ = 0;  // bytes before the buffer
  // The buffer size at which to retry. Waiting until it has doubled keeps a long value from taking
  // quadratic time.
  size_t retry_at_ = 0;
  bool has_schema_ = false;
  Event event_;
};

}  // namespace tickline::chrome
