cmake_minimum_required(VERSION 3.20)
project(tickline LANGUAGES CXX)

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
file(GLOB core_sources CONFIGURE_DEPENDS csrc/core/*.cpp csrc/capture/*.cpp)
file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cpp)
pybind11_add_module(_recorder NO_EXTRAS ${recorder_bindings} ${core_sources} ${cuda_sources})
compile_together(_recorder bindings ${recorder_bindings})
compile_together(_recorder core ${core_sources})
compile_together(_recorder cuda ${cuda_sources})
target_compile_options(_recorder PRIVATE -fno-plt)
target_link_libraries(_recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _recorder DESTINATION tickline)
install(FILES csrc/include/tickline.h DESTINATION tickline/include)

# The PyTorch bridge ships as source. It is compiled on first use, against the user's own torch.
install(DIRECTORY csrc/torch/ DESTINATION tickline/bridge_source)
install(FILES csrc/include/tickline_bridge.h DESTINATION tickline/bridge_source)
