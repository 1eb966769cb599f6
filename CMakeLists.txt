cmake_minimum_required(VERSION 3.20)
project(tickline LANGUAGES CXX)

include(cmake/CompilerOptions.cmake)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Two modules, so that a program which only records never maps the analysis code.
file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/kernels/*.cpp csrc/bindings/kernels/*.cpp)
pybind11_add_module(_kernels NO_EXTRAS ${kernel_sources})
install(TARGETS _kernels DESTINATION tickline)

file(GLOB recorder_sources CONFIGURE_DEPENDS
     csrc/core/*.cpp csrc/capture/*.cpp csrc/cuda/*.cpp csrc/bindings/recorder/*.cpp)
pybind11_add_module(_recorder NO_EXTRAS ${recorder_sources} csrc/bindings/kernels/arrays.cpp)
target_compile_options(_recorder PRIVATE -fno-plt)
target_link_libraries(_recorder PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
install(TARGETS _recorder DESTINATION tickline)
install(FILES csrc/include/tickline.h DESTINATION tickline/include)

# Compiled on first use, against whichever torch the user has.
install(DIRECTORY csrc/torch/ DESTINATION tickline/bridge_source)
install(FILES csrc/include/tickline_bridge.h DESTINATION tickline/bridge_source)
