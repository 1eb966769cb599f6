// Prints the nanoseconds per append to one container. Each run is a process of its own,
// so that no container inherits pages that another has already faulted in.
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <string_view>
#include <vector>

#include "core/append_only_queue.h"

namespace {

struct Record {
  uint64_t time, name;
};

// A hypervisor may reclaim a guest's free huge pages, and the first access to one then waits for
// the host. Touching and freeing some beforehand leaves only the guest's own page faults in the
// timing.
void reclaim_from_host(size_t bytes) {
  auto pages =
      tickline::Pages::anonymous(bytes / tickline::kHugePageBytes * tickline::kHugePageBytes);
  if (pages) std::memset(pages->data(), 1, pages->size());
}

template <class Container>
int measure(uint64_t count) {
  Container records;
  auto began = std::chrono::steady_clock::now();
  for (uint64_t i = 0; i < count; ++i) {
    if constexpr (requires { records.emplace_back(Record{}); }) {
      records.emplace_back(Record{i, 1});
    } else {
      records.emplace(Record{i, 1});
    }
    // Force the container's state back to memory after each append, as happens between real events.
    asm volatile("" : : "r"(&records) : "memory");
  }
  std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - began;

  uint64_t names = 0;
  for (const Record& record : records) names += record.name;
  std::printf("%f\n", elapsed.count() / count);
  return names == count ? 0 : 1;
}

}  // namespace

int main(int count, char** arguments) {
  std::string_view container = count >= 3 ? arguments[1] : "";
  uint64_t appends = count >= 3 ? std::strtoull(arguments[2], nullptr, 10) : 0;
  if (count == 4 && std::string_view(arguments[3]) == "warm") {
    reclaim_from_host(3 * appends * sizeof(Record));
  }
  if (container == "AppendOnlyQueue") return measure<tickline::AppendOnlyQueue<Record>>(appends);
  if (container == "std::deque") return measure<std::deque<Record>>(appends);
  if (container == "std::vector") return measure<std::vector<Record>>(appends);
  std::fputs("usage: queue_bench (AppendOnlyQueue | std::deque | std::vector) COUNT [warm]\n",
             stderr);
  return 2;
}
