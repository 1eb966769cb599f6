#include "cuda/losses.h"

#include <string>

namespace tickline::cuda {
namespace {

// The messages are in python/tickline/_model/note_catalog.py.
std::string note_code(Losses::Cause cause) {
  switch (cause) {
    case Losses::kDropped:
      return "cuda_dropped";
    case Losses::kOverflowed:
      return "cuda_overflowed";
    case Losses::kUnstamped:
      return "cuda_unstamped";
    case Losses::kMistimed:
      return "cuda_mistimed";
    case Losses::kUnreadable:
      return "cuda_unreadable";
    case Losses::kClockSet:
      return "cuda_clock_set";
    default:
      return "cuda_unreturned";
  }
}

}  // namespace

void Losses::publish(Recording& recording) {
  for (int cause = 0; cause < kCauses; ++cause) {
    uint64_t count = counts_[cause].exchange(0);
    if (!count) continue;
    std::string code = note_code(static_cast<Cause>(cause));
    recording.add_fact(R"({"notes":[[")" + code + R"(",)" + std::to_string(count) + R"(,""]]})");
  }
}

}  // namespace tickline::cuda
