// Records spans from threads that Python did not start, and from one that has released the GIL.
#include <Python.h>
#include <tickline.h>

#include <string>
#include <thread>
#include <vector>

namespace {

void record(int spans) {
  static tickline_name outer = TICKLINE_NAME("native outer"), mark = TICKLINE_NAME("native mark");
  for (int made = 0; made < spans; made += 2) {
    tickline::Scope scope(outer);
    std::string name = "native " + std::to_string(made % 7);
    tickline::Scope inner(name.data(), name.size());
    if (made % 16 == 0) tickline_instant(&mark);
  }
}

}  // namespace

extern "C" int find_tickline() { return tickline_import(); }

// Makes (threads + 1) * spans + threads spans; `spans` must be even.
extern "C" void burst(int threads, int spans) {
  static tickline_name handed_over = TICKLINE_NAME("native handed over");
  std::vector<std::thread> workers;
  for (int index = 0; index < threads; ++index) {
    workers.emplace_back([spans, request = tickline_begin_async(&handed_over)] {
      record(spans);
      tickline_end_async(request);
    });
  }
  record(spans);
  for (std::thread& worker : workers) worker.join();
}
