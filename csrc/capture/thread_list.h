// The threads of a capture, for events that name their thread only by the system's id for it.
#pragma once

#include <map>
#include <string>

#include "capture/capture.h"

namespace tickline {

constexpr bool is_thread_record(Word head) {
  return tag_of(head) == Tag::kLong && op_of(head) == Op::kThread && value_count_of(head) >= 2;
}

struct ThreadList {
  // This takes a pass over all records, so make it only when such an event is met.
  explicit ThreadList(const Capture& capture);

  std::map<uint32_t, uint32_t> by_tid;    // the latest thread to have had each id
  std::map<uint32_t, std::string> names;  // by thread, as its log gives them
};

}  // namespace tickline
