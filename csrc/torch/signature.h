#pragma once

#include <bit>
#include <span>

#include "inputs.h"

namespace tickline::bridge {

// The key under which an operator's formatted arguments are cached: everything that they depend on,
// as numbers. It must distinguish any two sets of inputs that write_inputs() would format
// differently.
class Signature {
 public:
  // False if the inputs did not fit, in which case the signature matches nothing.
  bool is_complete() const { return size_ <= kCapacity; }
  std::span<const uint64_t> words() const { return {words_, is_complete() ? size_ : 0}; }

  // Compares a word at a time. The wider loads in memcmp would stall on the stores that just wrote
  // these words.
  bool matches(std::span<const uint64_t> other) const {
    if (other.size() != size_) return false;
    uint64_t difference = 0;
    for (size_t at = 0; at < other.size(); ++at) difference |= words_[at] ^ other[at];
    return difference == 0;
  }

  uint64_t hash() const {
    // The multiplications are independent of each other, so the processor can overlap them.
    uint64_t mixed = 0;
    for (uint64_t word : words()) mixed = std::rotl(mixed, 11) ^ word * 0x9E3779B97F4A7C15;
    return mixed ^ mixed >> 32;
  }

  void add(uint64_t word) {
    if (size_ < kCapacity) words_[size_] = word;
    ++size_;
  }

  void add_text(std::string_view text) {
    add(text.size());
    for (size_t at = 0; at < text.size(); at += sizeof(uint64_t)) {
      uint64_t word = 0;
      text.copy(reinterpret_cast<char*>(&word), sizeof word, at);
      add(word);
    }
  }

  void add_inputs(c10::ArrayRef<const c10::IValue> inputs) try {
    for (const c10::IValue& value : inputs) add_value(value);
  } catch (const std::exception&) {
    size_ = kCapacity + 1;
  }

 private:
  enum ValueType : uint64_t {
    kOther,
    kTensor,
    kUnsizedTensor,
    kInteger,
    kReal,
    kBoolean,
    kComplex,
    kScalar,
    kList,
    kTensorList
  };

  static constexpr uint32_t kCapacity = 256;

  [[gnu::always_inline]] void add_value(const c10::IValue& value) {
    if (value.isTensor()) return add_tensor(value.toTensor());
    if (value.isInt()) return add(kInteger), add(value.toInt());
    if (value.isDouble()) return add(kReal), add(std::bit_cast<uint64_t>(value.toDouble()));
    if (value.isBool()) return add(kBoolean | uint64_t{value.toBool()} << 8);
    if (value.isList()) return add_list(value);
    if (value.isComplexDouble()) return add_complex(value.toComplexDouble());
    add(value.isScalar() ? kScalar : kOther);
  }

  [[gnu::always_inline]] void add_tensor(const at::TensorBase& tensor) {
    if (!tensor.defined()) return add(kOther);
    uint64_t is_meta = holds_no_data(tensor);
    if (!has_sizes(tensor)) return add(kUnsizedTensor | is_meta << 63);
    c10::IntArrayRef sizes = sizes_of(tensor), strides = strides_of(tensor);
    auto type = static_cast<uint64_t>(tensor.scalar_type());
    add(kTensor | type << 8 | sizes.size() << 16 | strides.size() << 40 | is_meta << 63);
    for (int64_t size : sizes) add(size);
    for (int64_t stride : strides) add(stride);
  }

  [[gnu::noinline]] void add_complex(c10::complex<double> number) {
    add(kComplex);
    for (double part : {number.real(), number.imag()}) add(std::bit_cast<uint64_t>(part));
  }

  [[gnu::noinline]] void add_list(const c10::IValue& list) {
    c10::ArrayRef<c10::IValue> items = list.toListRef();
    bool of_tensors = list.isTensorList();
    if (!of_tensors && !is_scalar_list(list)) return add(kOther);
    add((of_tensors ? kTensorList : kList) | items.size() << 8);
    if (items.size() > kLongestList) return;
    for (const c10::IValue& item : items) add_value(item);
  }

  // This is not a uint64_t, so the compiler knows that storing a word cannot change it.
  uint32_t size_ = 0;
  uint64_t words_[kCapacity];
};

}  // namespace tickline::bridge
