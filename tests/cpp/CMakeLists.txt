# Builds the recorder's C++ tests, which need no Python. SANITIZE is passed to -fsanitize.
cmake_minimum_required(VERSION 3.20)
project(tickline_tests LANGUAGES CXX)
include(../../cmake/CompilerOptions.cmake)
find_package(Threads REQUIRED)

if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${SANITIZE})
endif()
add_compile_options(-O1 -g)

file(GLOB sources CONFIGURE_DEPENDS *.cpp ../../csrc/core/*.cpp ../../csrc/capture/*.cpp)
add_executable(core_tests ${sources})
# Most of the time goes to parsing the same standard headers.
target_precompile_headers(core_tests PRIVATE ../../csrc/core/recorder.h)
target_link_libraries(core_tests PRIVATE Threads::Threads)
