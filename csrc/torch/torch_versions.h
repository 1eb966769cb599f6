// Hides the differences between releases of torch's C++ interface. Each is found by feature
// detection, because vendors' builds do not follow the version numbers.
#pragma once

#include <ATen/record_function.h>
#include <torch/csrc/profiler/util.h>

#include <string>
#include <string_view>
#include <unordered_map>

namespace tickline::bridge {

using Keywords = std::unordered_map<std::string, c10::IValue>;

// The name is a c10::string_view in some releases, and a std::string_view in others.
inline std::string_view type_name(const at::TensorBase& tensor) {
  auto name = tensor.dtype().name();
  return {name.data(), name.size()};
}

auto overload_name(const auto& function) {
  if constexpr (requires { function.overload_name(); }) {
    return function.overload_name();
  } else {
    auto name = function.operator_name();
    return name ? name->overload_name : std::string();
  }
}

Keywords keyword_inputs(const auto& function) {
  if constexpr (requires { function.kwinputs(); }) {
    return function.kwinputs();
  } else {
    return {};
  }
}

// Whether this is the record that NCCL and similar backends make around each collective.
bool is_collective(const auto& function) {
  if constexpr (requires { function.isNcclMeta(); }) {
    return function.isNcclMeta();
  } else {
    return false;
  }
}

// Returns the collective's sizes and group, with Kineto's keys. Each value is already JSON.
std::unordered_map<std::string, std::string> collective_details(const auto& function) {
  if constexpr (requires { function.isNcclMeta(); }) {
    return torch::profiler::impl::saveNcclMeta(function);
  } else {
    return {};
  }
}

}  // namespace tickline::bridge
