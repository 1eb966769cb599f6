// What a process keeps in its memory for the sampler to read. The sampler never writes to a
// process.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sampler/layout.h"

namespace tickline::sampler {

struct Subject {
  // The sampler reads this part in every round.
  struct Live {
    // The random number that the process enrolled with, or 0 once it has stopped. Any other value
    // means that it has called exec, or that another process has its pid.
    uint64_t token;
    uint64_t pause_changes;  // counts each pause and each resumption, so it is odd while paused
    uint64_t current_tasks;  // asyncio's dict from loops to their running tasks, or 0
  } live;

  tickline_layout layout;
  uint64_t sys_dict, path_key;  // to find sys.path, which the program may replace

  // Strings that each end in a NUL, in the order below, and then an empty one. The main file is the
  // name that code given with -c or on stdin has, or else "-".
  enum Text { kSamplesPath, kMainFile, kTicklineFolder, kLibraries };
  char texts[16 << 10];
};

// Has an entry for each Subject::Text before kLibraries, whatever the subject holds.
inline std::vector<std::string> texts_of(const Subject& subject) {
  std::vector<std::string> texts;
  for (std::string_view rest(subject.texts, sizeof subject.texts); !rest.empty() && rest[0];) {
    texts.emplace_back(rest.substr(0, rest.find('\0')));
    rest.remove_prefix(std::min(texts.back().size() + 1, rest.size()));
  }
  texts.resize(std::max<size_t>(texts.size(), Subject::kLibraries));
  return texts;
}

}  // namespace tickline::sampler
