// Cuts one stretch of time out of a recording, as the bytes of a capture file of its own.
#pragma once

#include <string>

#include "capture/capture.h"

namespace tickline {

struct Excerpt {
  std::string bytes;
  bool is_whole = true;  // none of its records had been overwritten
};

// The excerpt has the whole catalog, a fact that says when it starts, and the records that were
// written from `from` to `to`.
Excerpt excerpt_of(const Capture& capture, Ticks from, Ticks to);

}  // namespace tickline
