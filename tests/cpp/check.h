// A minimal test framework, so that building the tests needs only a compiler.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

struct TestCase {
  const char* name;
  void (*run)();
};

inline std::vector<TestCase>& test_cases() {
  static std::vector<TestCase> cases;
  return cases;
}

#define TEST(name)                                                                            \
  static void name();                                                                         \
  [[maybe_unused]] static bool name##_listed = (test_cases().push_back({#name, name}), true); \
  static void name()

#define CHECK(condition)                                                           \
  do {                                                                             \
    if (!(condition)) {                                                            \
      std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      std::abort();                                                                \
    }                                                                              \
  } while (false)
