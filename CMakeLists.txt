cmake_minimum_required(VERSION 3.20)
project(tickline LANGUAGES C CXX)

include(cmake/CompilerOptions.cmake)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# These run for every event, and none includes pybind11. Each stays a translation unit of its own,
# so that the compiler's limit on inlining in a large unit cannot slow it down.
set(hot_sources "/(span|span_cache|c_api|thread_log|decoder)\\.cpp$")

# Compiles the given sources of a target as one translation unit, which more than halves the build.
# Every unit that includes pybind11 spends about 8 seconds on pybind11's own code, and most others
# spend their time on the same standard headers. Within a group, names in anonymous namespaces must
# not clash.
function(compile_together target group)
  set(sources ${ARGN})
  list(FILTER sources EXCLUDE REGEX ${hot_sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# There are two modules, so that a program which only records never maps the analysis code.
file(GLOB kernel_bindings CONFIGURE_DEPENDS csrc/bindings/kernels/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/kernels/*.cpp)
pybind11_add_module(_kernels NO_EXTRAS ${kernel_bindings} ${kernel_sources})
compile_together(_kernels bindings ${kernel_bindings})
install(TARGETS _kernels DESTINATION tickline)

file(GLOB recorder_bindings CONFIGURE_DEPENDS csrc/bindings/recorder/*.cpp)
list(APPEND recorder_bindings csrc/bindings/kernels/arrays.cpp)
file(GLOB core_sources CONFIGURE_DEPENDS csrc/core/*.cpp)
file(GLOB capture_sources CONFIGURE_DEPENDS csrc/capture/*.cpp csrc/keep/*.cpp)
file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cpp)
add_library(core OBJECT ${core_sources})
set_target_properties(core PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(core PRIVATE -fno-plt)
target_link_libraries(core PUBLIC Threads::Threads)
compile_together(core core ${core_sources})

add_custom_command(
  OUTPUT opcode_table.inc
  COMMAND Python::Interpreter -I ${PROJECT_SOURCE_DIR}/cmake/opcode_table.py opcode_table.inc
  DEPENDS cmake/opcode_table.py)
pybind11_add_module(
  _recorder NO_EXTRAS ${recorder_bindings} ${capture_sources} ${cuda_sources} csrc/sampler/launch.cpp
  csrc/bindings/recorder/interpreter_layout.c opcode_table.inc)
target_include_directories(_recorder PRIVATE ${PROJECT_BINARY_DIR})
compile_together(_recorder bindings ${recorder_bindings})
compile_together(_recorder capture ${capture_sources} csrc/sampler/launch.cpp)
compile_together(_recorder cuda ${cuda_sources})
target_compile_options(_recorder PRIVATE -fno-plt)
target_link_libraries(_recorder PRIVATE core ${CMAKE_DL_LIBS})
install(TARGETS _recorder DESTINATION tickline)
install(FILES csrc/include/tickline.h DESTINATION tickline/include)

file(GLOB sampler_sources CONFIGURE_DEPENDS csrc/sampler/*.cpp)
list(FILTER sampler_sources EXCLUDE REGEX "/launch\\.cpp$")
add_executable(tickline-sampler ${sampler_sources})
compile_together(tickline-sampler sampler ${sampler_sources})
target_link_libraries(tickline-sampler PRIVATE core)
install(TARGETS tickline-sampler DESTINATION tickline)

# The PyTorch bridge ships as source. It is compiled on first use, against the user's own torch.
install(DIRECTORY csrc/torch/ DESTINATION tickline/bridge_source)
install(FILES csrc/include/tickline_bridge.h DESTINATION tickline/bridge_source)
