// Parses one event of a Chrome trace into views of its text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kernels/json_cursor.h"

namespace tickline::chrome {

// The members of an event that we read.
enum class Key : uint8_t {
  kPhase,
  kName,
  kCategory,
  kPid,
  kTid,
  kTime,
  kDuration,
  kThreadTime,
  kThreadDuration,
  kId,
  kArgs,
  kOther,
};

// The arguments that tickline can interpret. A `Rule` says which of them apply to each category.
enum class Arg : uint8_t {
  kCorrelation,
  kExternalId,
  kSequence,
  kDevice,
  kStream,
  kBytes,
  kSize,
  kDirection,
  kBandwidth,
  kQueue,
  kValue,
  kAllocated,
  kDeviceType,
  kDeviceId,
  kClipped,
  kAsync,
  kAddress,
  kTotalAllocated,
  kEventIndex,
  kLink,         // what producers other than Kineto call a correlation id
  kCopyDetails,  // XLA's text about a copy or a memset, which includes its size
  kResumed,
  kOther,
};

template <class Name>
constexpr uint32_t bit(Name name) {
  return uint32_t{1} << static_cast<unsigned>(name);
}

// A fixed-size map from an enum to JSON values. A JSON null counts as absent.
template <class Name>
class Members {
 public:
  const json::Value* operator[](Name name) const {
    return present_ & bit(name) ? &values_[static_cast<size_t>(name)] : nullptr;
  }

  void set(Name name, json::Value value) {
    values_[static_cast<size_t>(name)] = value;
    if (value.type != json::Type::kNull) present_ |= bit(name);
  }

  void clear() { present_ = 0; }
  uint32_t present() const { return present_; }

 private:
  uint32_t present_ = 0;
  std::array<json::Value, static_cast<size_t>(Name::kOther) + 1> values_;
};

struct Event {
  json::Value whole;
  Members<Key> members;
  Members<Arg> args;
};

Key key_named(json::Value name);
Arg arg_named(json::Value name);

// Reads the object at `first`, and returns where it ends. Throws json::Fault.
const char* parse_event(const char* first, json::Text& text, Event& event);

}  // namespace tickline::chrome
