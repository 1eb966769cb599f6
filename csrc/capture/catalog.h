// The catalog is the part of a capture that is never overwritten: event names, thread names, and
// facts about the process.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/capture.h"

namespace tickline {

struct Catalog {
  struct Name {
    Kind kind;
    std::string text;
  };

  // Time that tickline itself spent on a thread, which is subtracted from the spans around it.
  struct Skip {
    Ticks start = 0, end = 0;
  };

  explicit Catalog(const Capture& capture);

  std::vector<Name> names;  // indexed by id minus kFirstName
  std::map<uint32_t, std::string> thread_names;
  std::map<uint32_t, Skip> skips;  // by thread
  std::vector<std::string> facts;
};

}  // namespace tickline
