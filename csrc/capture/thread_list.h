// Lists the threads of a capture, for events that identify their thread only by its tid.
#pragma once

#include <map>
#include <string>

#include "capture/capture.h"

namespace tickline {

constexpr bool is_thread_record(Word head) {
  return tag_of(head) == Tag::kLong && op_of(head) == Op::kThread && value_count_of(head) >= 2;
}

struct ThreadList {
  // This reads every record, so construct it only once such an event has been found.
  explicit ThreadList(const Capture& capture);

  std::map<uint32_t, uint32_t> by_tid;    // the last thread that had each tid
  std::map<uint32_t, std::string> names;  // the name that each thread's log gives it
};

}  // namespace tickline
