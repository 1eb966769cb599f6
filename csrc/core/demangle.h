#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace tickline {

// Returns the demangled form of `symbol`, or `symbol` itself if it is not a mangled C++ name.
inline std::string demangle(const std::string& symbol) {
  // Check the prefix, or a name such as "f" would be demangled as a type ("float").
  if (!symbol.starts_with("_Z")) return symbol;
  std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace tickline
