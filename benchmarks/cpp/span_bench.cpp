// A shared library that records through tickline.h, as another extension would.
#include <Python.h>
#include <tickline.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <thread>
#include <vector>

#include "core/clock.h"

namespace {

// Runs `work` on all the threads at once, and returns the slowest thread's nanoseconds per call.
template <class Work>
double time_each(int count, int threads, Work work) {
  std::barrier start(threads);
  std::vector<double> costs(threads);
  std::vector<std::jthread> workers;
  for (double& cost : costs) {
    workers.emplace_back([&] {
      start.arrive_and_wait();
      auto began = std::chrono::steady_clock::now();
      for (int i = 0; i < count; ++i) work();
      std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - began;
      cost = elapsed.count() / count;
    });
  }
  workers.clear();
  return std::ranges::max(costs);
}

}  // namespace

extern "C" int find_tickline() { return tickline_import(); }

extern "C" double time_spans(int count, int threads) {
  static tickline_name name = TICKLINE_NAME("a");
  return time_each(count, threads, [] { tickline::Scope scope(name); });
}

extern "C" double time_clock_reads(int count, int threads) {
  return time_each(count, threads, [] {
    asm volatile("" : : "r"(tickline::clock::cycles()));
    asm volatile("" : : "r"(tickline::clock::cycles()));
  });
}
