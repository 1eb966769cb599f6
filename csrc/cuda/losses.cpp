#include "cuda/losses.h"

#include <string>

namespace tickline::cuda {
namespace {

struct Wording {
  std::string code, message;
};

Wording wording(Losses::Cause cause) {
  switch (cause) {
    case Losses::kDropped:
      return {"cuda_dropped", "CUDA records were dropped by CUPTI, which had no room for them"};
    case Losses::kOverflowed:
      return {"cuda_overflowed",
              "CUDA records were dropped because they came faster than they could be decoded; "
              "raise max_bytes"};
    case Losses::kUnstamped:
      return {"cuda_unstamped", "CUDA records stamped 0, whose time CUPTI lost, are left out"};
    case Losses::kMistimed:
      return {"cuda_mistimed", "CUDA records with impossible times are left out"};
    case Losses::kUnreadable:
      return {"cuda_unreadable", "CUPTI buffers could not be read to their end"};
    case Losses::kClockSet:
      return {"cuda_clock_set",
              "the system's clock was set during the profile, so CUDA work from just before then "
              "is shifted or missing"};
    default:
      return {"cuda_unreturned",
              "CUPTI had not returned buffers at stop; their records are missing"};
  }
}

}  // namespace

void Losses::publish(Recording& recording) {
  for (int cause = 0; cause < kCauses; ++cause) {
    uint64_t count = counts_[cause].exchange(0);
    if (!count) continue;
    auto [code, message] = wording(static_cast<Cause>(cause));
    recording.add_fact("{\"notes\":[[\"" + code + "\"," + std::to_string(count) + ",\"" + message +
                       "\"]]}");
  }
}

}  // namespace tickline::cuda
