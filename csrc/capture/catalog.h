// What a capture says once, about its names, its threads and its process.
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

  explicit Catalog(const Capture& capture);

  std::vector<Name> names;  // from kFirstName on
  std::map<uint32_t, std::string> thread_names;
  std::vector<std::string> facts;
};

}  // namespace tickline
