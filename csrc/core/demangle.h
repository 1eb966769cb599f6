#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace tickline {

// The C++ name that `symbol` stands for, or `symbol` itself.
inline std::string demangle(const std::string& symbol) {
  // Without the prefix, a name such as "f" would be read as a type.
  if (!symbol.starts_with("_Z")) return symbol;
  std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

}  // namespace tickline
