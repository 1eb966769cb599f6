// Formats an operator's inputs as JSON, with the same keys as Kineto.
#pragma once

#include <ATen/core/ivalue.h>

#include <sstream>

#include "json_buffer.h"
#include "torch_versions.h"

namespace tickline::bridge {

// The items of a longer list are left out, as they are in torch.profiler.
inline constexpr size_t kLongestList = 30;

// Undefined, nested and symbolic tensors have no plain sizes, and throw if asked.
[[gnu::always_inline]] inline bool has_sizes(const at::TensorBase& tensor) {
  return tensor.defined() && !tensor.is_nested() &&
         !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

// To read a symbolic size as a number fixes it, and so breaks a dynamic export or compilation.
inline bool lacks_sizes(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() && !has_sizes(value.toTensor());
}

[[gnu::always_inline]] inline c10::IntArrayRef sizes_of(const at::TensorBase& tensor) {
  return has_sizes(tensor) ? tensor.sizes() : c10::IntArrayRef();
}

[[gnu::always_inline]] inline c10::IntArrayRef strides_of(const at::TensorBase& tensor) {
  return has_sizes(tensor) && tensor.layout() == at::kStrided ? tensor.strides()
                                                              : c10::IntArrayRef();
}

// Tensors on the meta device, and the fake ones that torch.compile and torch.export trace with.
// is_meta() would ask a fake tensor for the device that it pretends to be on.
[[gnu::always_inline]] inline bool holds_no_data(const at::TensorBase& tensor) {
  const c10::Storage& storage = tensor.unsafeGetTensorImpl()->unsafe_storage();
  return storage && storage.device_type() == at::kMeta;
}

inline bool is_scalar(const c10::IValue& value) {
  return value.isInt() || value.isDouble() || value.isBool();
}

inline bool is_scalar_list(const c10::IValue& value) {
  return value.isList() && value.toListRef().size() <= kLongestList &&
         std::ranges::all_of(value.toListRef(), is_scalar);
}

template <c10::IntArrayRef (*kDimensions)(const at::TensorBase&)>
void write_dimensions(JsonBuffer& out, const c10::IValue& value) {
  if (value.isTensor()) {
    out.integers(kDimensions(value.toTensor()));
  } else if (value.isTensorList() && value.toListRef().size() <= kLongestList) {
    out.list(value.toListRef(),
             [&](const c10::IValue& item) { out.integers(kDimensions(item.toTensor())); });
  } else {
    out.raw("[]");
  }
}

inline std::string_view input_type(const c10::IValue& value) {
  if (value.isTensor()) return has_sizes(value.toTensor()) ? type_name(value.toTensor()) : "";
  if (value.isScalar()) return "Scalar";
  return value.isTensorList() ? "TensorList" : is_scalar_list(value) ? "ScalarList" : "";
}

// Writes a value as Python would print it. The caller supplies the enclosing quotes.
inline void write_concrete(JsonBuffer& out, const c10::IValue& value) {
  if (value.isInt()) {
    out.integer(value.toInt());
  } else if (value.isBool()) {
    out.raw(value.toBool() ? "True" : "False");
  } else if (value.isDouble() && std::isfinite(value.toDouble())) {
    out.real(value.toDouble());
  } else if (value.isDouble()) {
    out.raw(value.toDouble() > 0 ? "inf" : value.toDouble() < 0 ? "-inf" : "nan");
  } else if (value.isComplexDouble()) {
    out.raw((std::ostringstream() << value).str());
  } else if (is_scalar_list(value) && !value.isTensorList()) {
    std::string_view separator;
    out.raw("[");
    for (const c10::IValue& item : value.toListRef()) {
      write_concrete(out.raw(std::exchange(separator, ", ")), item);
    }
    out.raw("]");
  }
}

inline void write_inputs(JsonBuffer& out, c10::ArrayRef<const c10::IValue> inputs) {
  using Value = const c10::IValue&;
  out.next().raw("\"Input Dims\":").list(inputs, [&](Value value) {
    write_dimensions<sizes_of>(out, value);
  });
  out.raw(",\"Input Strides\":").list(inputs, [&](Value value) {
    write_dimensions<strides_of>(out, value);
  });
  out.raw(",\"Input type\":").list(inputs, [&](Value value) {
    out.raw("\"").raw(input_type(value)).raw("\"");
  });
  out.raw(",\"Concrete Inputs\":").list(inputs, [&](Value value) {
    write_concrete(out.raw("\""), value);
    out.raw("\"");
  });
  auto is_meta = [](Value value) { return value.isTensor() && holds_no_data(value.toTensor()); };
  if (std::ranges::any_of(inputs, is_meta)) out.raw(",\"Meta inputs\":true");
}

// Writes null for any value that JSON cannot represent, such as a tensor.
inline void write_json(JsonBuffer& out, const c10::IValue& value) {
  if (value.isInt()) {
    out.integer(value.toInt());
  } else if (value.isDouble()) {
    out.real(value.toDouble());
  } else if (value.isBool()) {
    out.raw(value.toBool() ? "true" : "false");
  } else if (value.isString()) {
    out.string(value.toStringRef());
  } else if (value.isList()) {
    out.list(value.toListRef(), [&](const c10::IValue& item) { write_json(out, item); });
  } else {
    out.raw("null");
  }
}

// As in Kineto, each keyword input is an argument under its own name.
inline void write_keywords(JsonBuffer& out, const Keywords& keywords) {
  for (const auto& [name, value] : keywords) write_json(out.next().string(name).raw(":"), value);
}

}  // namespace tickline::bridge
