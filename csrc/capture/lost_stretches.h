// The stretches of time in which a thread's events were dropped or have been overwritten.
#pragma once

#include <cstdint>
#include <vector>

#include "capture/capture.h"

namespace tickline {

struct LostStretch {
  uint32_t tid;
  Ticks start, end;
};

std::vector<LostStretch> find_lost_stretches(const Capture& capture);

}  // namespace tickline
