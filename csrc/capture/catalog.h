// The catalog is the part of a capture that is never overwritten: event names, thread names, and
// facts about the process.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "capture/capture.h"

namespace tickline {

// The name of an event whose own name could not be stored.
inline constexpr std::string_view kPlaceholderText = "[no room for name]";

struct Catalog {
  struct Name {
    Kind kind;
    std::string text;
  };

  // Time that tickline itself spent on a thread, which is subtracted from the spans around it.
  struct Skip {
    // Earlier events are moved forward by its length, so that no span's duration includes it.
    Ticks moved_past(Ticks ticks) const {
      return ticks < end ? std::min(ticks + (end - start), end) : ticks;
    }

    Ticks start = 0, end = 0;
  };

  struct HookChange {
    Ticks ticks;
    bool is_on, traces_libraries, traces_imports;
  };

  explicit Catalog(const Capture& capture);

  std::vector<Name> names;  // indexed by id minus kFirstName
  std::map<uint32_t, std::string> thread_names;
  std::map<uint32_t, Skip> skips;  // by thread
  std::vector<std::string> facts;
  std::vector<HookChange> hook_changes;
  bool was_hook_off = false;  // or paused
};

}  // namespace tickline
