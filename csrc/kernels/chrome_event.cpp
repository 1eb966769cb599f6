#include "kernels/chrome_event.h"

#include <string>

#include "kernels/json_strings.h"

namespace tickline::chrome {
namespace {

constexpr size_t kEventDepth = 3;  // an event's members are inside the document, array and event

[[gnu::always_inline]] inline Key key_from_text(std::string_view name) {
  switch (name.size()) {
    case 2:
      if (name == "ph") return Key::kPhase;
      if (name == "ts") return Key::kTime;
      return name == "id" ? Key::kId : Key::kOther;
    case 3:
      if (name == "cat") return Key::kCategory;
      if (name == "pid") return Key::kPid;
      if (name == "tid") return Key::kTid;
      if (name == "dur") return Key::kDuration;
      return name == "tts" ? Key::kThreadTime : Key::kOther;
    case 4:
      if (name == "name") return Key::kName;
      if (name == "args") return Key::kArgs;
      return name == "tdur" ? Key::kThreadDuration : Key::kOther;
    default:
      return Key::kOther;
  }
}

[[gnu::always_inline]] inline Arg arg_from_text(std::string_view name) {
  switch (name.size()) {
    case 4:
      if (name == "Addr") return Arg::kAddress;
      return name == "size" ? Arg::kSize : Arg::kOther;
    case 5:
      if (name == "bytes") return Arg::kBytes;
      if (name == "Bytes") return Arg::kAllocated;
      if (name == "queue") return Arg::kQueue;
      return name == "value" ? Arg::kValue : Arg::kOther;
    case 6:
      if (name == "device") return Arg::kDevice;
      if (name == "Ev Idx") return Arg::kEventIndex;
      return name == "stream" ? Arg::kStream : Arg::kOther;
    case 9:
      if (name == "Device Id") return Arg::kDeviceId;
      return name == "direction" ? Arg::kDirection : Arg::kOther;
    case 10:
      return name == "sycl queue" ? Arg::kStream : Arg::kOther;
    case 11:
      if (name == "External id" || name == "external id") return Arg::kExternalId;
      if (name == "correlation") return Arg::kCorrelation;
      return name == "Device Type" ? Arg::kDeviceType : Arg::kOther;
    case 13:
      return name == "connection_id" ? Arg::kLink : Arg::kOther;
    case 14:
      if (name == "correlation_id") return Arg::kLink;
      if (name == "memcpy_details") return Arg::kCopyDetails;
      if (name == "memset_details" || name == "Memset_details") return Arg::kCopyDetails;
      return name == "tickline.async" ? Arg::kAsync : Arg::kOther;
    case 15:
      if (name == "Total Allocated") return Arg::kTotalAllocated;
      return name == "Sequence number" ? Arg::kSequence : Arg::kOther;
    case 16:
      if (name == "tickline.resumed") return Arg::kResumed;
      return name == "tickline.clipped" ? Arg::kClipped : Arg::kOther;
    case 23:
      return name == "memory bandwidth (GB/s)" ? Arg::kBandwidth : Arg::kOther;
    default:
      return Arg::kOther;
  }
}

template <auto lookup>
[[gnu::noinline]] auto look_up_slow(std::string_view raw) {
  std::string scratch;
  return lookup(json::decode(raw, scratch));
}

template <auto lookup>
[[gnu::always_inline]] inline auto look_up(json::Value name) {
  if (name.type == json::Type::kString) [[likely]] {
    return lookup(name.text());
  }
  return look_up_slow<lookup>(name.text());
}

// Comparing with the common keys first lets the processor speculate ahead, whereas searching for
// the end of the string would stall it.
[[gnu::always_inline]] inline Key read_key(json::Cursor& cursor) {
  cursor.peek();
  if (cursor.take_literal(R"("ph":)")) return Key::kPhase;
  if (cursor.take_literal(R"("ts":)")) return Key::kTime;
  if (cursor.take_literal(R"("pid":)")) return Key::kPid;
  if (cursor.take_literal(R"("tid":)")) return Key::kTid;
  if (cursor.take_literal(R"("cat":)")) return Key::kCategory;
  if (cursor.take_literal(R"("name":)")) return Key::kName;
  if (cursor.take_literal(R"("dur":)")) return Key::kDuration;
  if (cursor.take_literal(R"("args":)")) return Key::kArgs;
  return look_up<key_from_text>(cursor.key());
}

[[gnu::always_inline]] inline json::Value parse_args(json::Cursor& cursor, Members<Arg>& args) {
  const char* first = cursor.position();
  for (bool more = cursor.enter('}'); more; more = cursor.more('}')) {
    Arg arg = look_up<arg_from_text>(cursor.key());
    json::Value value = cursor.value(kEventDepth + 1);
    if (arg != Arg::kOther) args.set(arg, value);
  }
  return {first, static_cast<size_t>(cursor.position() - first), json::Type::kObject};
}

}  // namespace

Key key_named(json::Value name) { return look_up<key_from_text>(name); }
Arg arg_named(json::Value name) { return look_up<arg_from_text>(name); }

const char* parse_event(const char* first, json::Text& text, Event& event) {
  event.members.clear();
  event.args.clear();
  json::Cursor cursor(first, text);
  for (bool more = cursor.enter('}'); more; more = cursor.more('}')) {
    Key key = read_key(cursor);
    if (key != Key::kArgs) {
      event.members.set(key, cursor.value(kEventDepth));
    } else if (cursor.peek() == '{') {
      event.members.set(key, parse_args(cursor, event.args));
    } else {
      event.members.set(key, cursor.value(kEventDepth));
    }
  }
  event.whole = {first, static_cast<size_t>(cursor.position() - first), json::Type::kObject};
  return cursor.position();
}

}  // namespace tickline::chrome
