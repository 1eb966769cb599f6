// Collects what an execution trace needs beyond each operator's name and parent: its inputs and
// outputs, with an id for every tensor and storage.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>

#include <mutex>
#include <sstream>
#include <unordered_map>

#include "inputs.h"

namespace tickline::bridge {

// Assigns each object an id that lasts as long as it does. Holding a weak reference keeps its
// address from being reused.
template <class Object, class Null = c10::detail::intrusive_target_default_null_type<Object>>
class Identities {
 public:
  int64_t of(const c10::intrusive_ptr<Object, Null>& object, int64_t& last_id) {
    if (known_.size() >= sweep_at_) {
      std::erase_if(known_, [](const auto& entry) { return entry.second.first.expired(); });
      sweep_at_ = 2 * known_.size() + 1024;
    }
    auto [entry, is_new] = known_.try_emplace(object.get(), Weak(object), 0);
    int64_t& id = entry->second.second;
    if (is_new) id = ++last_id;
    return id;
  }

 private:
  using Weak = c10::weak_intrusive_ptr<Object, Null>;

  std::unordered_map<const Object*, std::pair<Weak, int64_t>> known_;
  size_t sweep_at_ = 0;
};

class ExecutionGraph {
 public:
  // Returns the first part of an operator's line of JSON. Its inputs are valid only when it begins.
  std::string begin(const at::RecordFunction& function, int64_t id) {
    JsonBuffer out;
    out.raw("{\"rf_id\":")
        .integer(id)
        .raw(",\"scope\":")
        .integer(static_cast<int>(function.scope()));
    out.raw(",\"tid\":").integer(function.threadId());
    out.raw(",\"fw_tid\":").integer(function.forwardThreadId());
    std::ostringstream schema;
    if (auto known = function.operator_schema()) schema << *known;
    out.raw(",\"op_schema\":").string(schema.str());
    write_values(out.raw(",\"inputs\":"), last_of(function.inputs(), function.num_inputs()));
    return std::string(out.view());
  }

  void end(const at::RecordFunction& function, std::string_view beginning) {
    JsonBuffer out;
    write_values(out.raw(beginning).raw(",\"outputs\":"),
                 last_of<c10::IValue>(function.outputs(), function.num_outputs()));
    std::lock_guard lock(mutex_);
    lines_.append(out.raw("}\n").view());
  }

  // Returns and clears the lines so far: one JSON object for each operator, and then a line with
  // the last id assigned to a tensor or a storage.
  std::string take() {
    std::lock_guard lock(mutex_);
    return std::exchange(lines_, {}) + std::to_string(last_id_);
  }

 private:
  static constexpr size_t kLongestList = 4097;  // the same limit as in torch's own execution traces

  // A boxed call, such as TorchScript makes, passes its whole stack. The operator's own values are
  // the last `count`.
  template <class Value>
  static c10::ArrayRef<Value> last_of(c10::ArrayRef<Value> stack, size_t count) {
    return stack.slice(stack.size() - std::min(count, stack.size()));
  }

  template <class Values>
  void write_values(JsonBuffer& out, const Values& values) {
    using Value = const c10::IValue&;
    out.raw("{\"values\":").list(values, [&](Value value) { write_value(out, value); });
    out.raw(",\"shapes\":").list(values, [&](Value value) { write_shape<sizes_of>(out, value); });
    out.raw(",\"types\":").list(values, [&](Value value) { out.string(type_of(value)); });
    out.raw(",\"strides\":").list(values, [&](Value value) {
      write_shape<strides_of>(out, value);
    });
    out.raw("}");
  }

  static bool has_items(const c10::IValue& value) { return value.isList() || value.isTuple(); }

  static c10::ArrayRef<c10::IValue> items_of(const c10::IValue& value) {
    auto items = value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
    return items.slice(0, std::min(items.size(), kLongestList));
  }

  template <c10::IntArrayRef (*kDimensions)(const at::TensorBase&)>
  static void write_shape(JsonBuffer& out, const c10::IValue& value) {
    if (has_items(value)) {
      out.list(items_of(value),
               [&](const c10::IValue& item) { write_shape<kDimensions>(out, item); });
    } else {
      out.integers(value.isTensor() ? kDimensions(value.toTensor()) : c10::IntArrayRef());
    }
  }

  static std::string type_of(const c10::IValue& value) {
    std::string type = value.tagKind();
    if (value.isTensor()) return type.append("(").append(type_name(value.toTensor())).append(")");
    if (!has_items(value)) return type;
    type += '[';
    for (const c10::IValue& item : items_of(value)) {
      type.append(type.back() == '[' ? "" : ",").append(type_of(item));
    }
    return type + ']';
  }

  void write_value(JsonBuffer& out, const c10::IValue& value) {
    if (value.isTensor()) {
      write_tensor(out, value.toTensor());
    } else if (has_items(value)) {
      out.list(items_of(value), [&](const c10::IValue& item) { write_value(out, item); });
    } else if (is_scalar(value) || value.isString()) {
      write_json(out, value);
    } else {
      out.string(value.isDevice() ? value.toDevice().str() : "<" + value.tagKind() + ">");
    }
  }

  // [tensor, storage, offset, elements, bytes per element, device]
  void write_tensor(JsonBuffer& out, const at::Tensor& tensor) {
    bool is_stored = has_sizes(tensor) && tensor.has_storage();
    int64_t fields[5] = {};
    {
      std::lock_guard lock(mutex_);
      if (tensor.defined()) fields[0] = tensors_.of(tensor.getIntrusivePtr(), last_id_);
      if (is_stored) {
        auto* storage = tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl();
        fields[1] =
            storages_.of(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage), last_id_);
      }
    }
    // Read these without `mutex_`, because a tensor subclass may implement them in Python.
    if (is_stored) {
      fields[2] = tensor.storage_offset();
      fields[3] = tensor.numel();
      fields[4] = static_cast<int64_t>(tensor.itemsize());
    }
    out.raw("[");
    for (int64_t field : fields) out.integer(field).raw(",");
    out.string(is_stored ? tensor.device().str() : "").raw("]");
  }

  std::mutex mutex_;
  std::string lines_;
  int64_t last_id_ = 1;  // id 1 belongs to the root node
  Identities<c10::TensorImpl, c10::UndefinedTensorImpl> tensors_;
  Identities<c10::StorageImpl> storages_;
};

}  // namespace tickline::bridge
