// The C++ half of the extension. It includes no Python header.
#include <pthread.h>
#include <tickline.h>

#include <string>
#include <thread>
#include <vector>

extern "C" void work_on_native_threads(int threads, int spans) {
  static tickline_name step = TICKLINE_NAME("step"), handed_over = TICKLINE_NAME("handed over");
  std::vector<std::thread> workers;
  for (int index = 0; index < threads; ++index) {
    tickline_async_span request = tickline_begin_async(&handed_over);
    workers.emplace_back([=] {
      pthread_setname_np(pthread_self(), "native worker");
      std::string name = "bad byte \xC0 " + std::to_string(index);
      tickline::Scope whole(name.data(), name.size());
      for (int i = 0; i < spans; ++i) tickline::Scope scope(step);
      tickline_end_async(request);
    });
  }
  for (std::thread& worker : workers) worker.join();
}
