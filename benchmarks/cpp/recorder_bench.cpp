// Records spans as a program's thread does, and prints as JSON what a span costs and how long the
// thread pauses when its block runs out.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "core/recorder.h"

using namespace tickline;

namespace {

double nanoseconds_since(std::chrono::steady_clock::time_point began) {
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - began).count();
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) {
    std::fputs("usage: recorder_bench SPANS RING_BYTES_OR_0 FOLDER_OR_EMPTY\n", stderr);
    return 2;
  }
  uint64_t spans = std::strtoull(arguments[1], nullptr, 10);
  recorder::Request request;
  if (uint64_t ring_bytes = std::strtoull(arguments[2], nullptr, 10)) {
    request.options = {.max_bytes = ring_bytes, .overwrite = true};
  }
  request.folder = arguments[3];
  recorder::set_up();
  auto recording = recorder::start(request);
  NameId name = recorder::thread_log()->name(Kind::kSpan, "a");

  // Only a record near the end of a block is timed alone, so the others pay for no second clock.
  constexpr ptrdiff_t kNearTheEnd = 8;
  std::vector<double> pauses;
  auto began = std::chrono::steady_clock::now();
  for (uint64_t record = 0; record < 2 * spans; ++record) {
    ThreadLog& log = *recorder::thread_log();
    Tag tag = record % 2 ? Tag::kEnd : Tag::kBegin;
    if (log.position[1] - log.position[0] > kNearTheEnd) {
      log.put(tag, name);
      continue;
    }
    auto before = std::chrono::steady_clock::now();
    log.put(tag, name);
    double taken = nanoseconds_since(before);
    if (log.position[1] - log.position[0] > kNearTheEnd) pauses.push_back(taken / 1e3);
  }
  double span_ns = nanoseconds_since(began) / static_cast<double>(spans);

  std::ranges::sort(pauses);
  std::printf("{\"span_ns\": %f, \"median_us\": %f, \"p99_us\": %f, \"longest_us\": %f}\n", span_ns,
              pauses[pauses.size() / 2], pauses[pauses.size() * 99 / 100], pauses.back());
  return recorder::stop(*recording)->header.dropped_spans == 0 ? 0 : 1;
}
