#include "check.h"
#include "core/recorder.h"

int main() {
  tickline::recorder::set_up();
  for (const TestCase& test : test_cases()) {
    test.run();
    std::printf("ok %s\n", test.name);
    std::fflush(stdout);
  }
  return test_cases().empty();
}
