#include "sampler/objects.h"

#include <bit>
#include <cstdio>

namespace tickline::sampler {
namespace {

constexpr size_t kLongestText = 4096, kMostItems = 4096;

size_t bytes_through(int32_t offset) { return offset + sizeof(Address); }

// A surrogate is escaped, as the call hooks do.
void append_utf8(std::string& text, uint32_t point) {
  if (point < 0x80) return text.push_back(static_cast<char>(point));
  if ((point >= 0xD800 && point < 0xE000) || point > 0x10FFFF) {
    char escaped[16];
    text.append(escaped, std::snprintf(escaped, sizeof escaped, "\\u%04x", point));
    return;
  }
  int trailing = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xFF80 >> trailing | point >> 6 * trailing));
  while (trailing--) text.push_back(static_cast<char>(0x80 | (point >> 6 * trailing & 0x3F)));
}

std::vector<Address> words_in(const Copy& copy) {
  std::vector<Address> words(copy.bytes.size() / sizeof(Address));
  for (size_t at = 0; at < words.size(); ++at) words[at] = copy.at(at * sizeof(Address));
  return words;
}

}  // namespace

std::string Objects::text(Address str) const {
  Copy head = memory.copy(str, layout.str.ascii_data);
  auto state = head.at<uint32_t>(layout.str.state);
  Address length = head.at(layout.str.length);
  bool is_str = head.at(layout.object.type) == layout.types.str;
  if (!is_str || !(state & layout.str.compact_mask) || length > kLongestText) return {};

  auto mask = static_cast<uint32_t>(layout.str.kind_mask);
  size_t width = (state & mask) >> std::countr_zero(mask | 1u << 31);
  if (width != 1 && width != 2 && width != 4) return {};
  int32_t data = state & layout.str.ascii_mask ? layout.str.ascii_data : layout.str.compact_data;
  std::string units = memory.copy(str + data, length * width).bytes, text;
  for (size_t at = 0; at < units.size(); at += width) {
    uint32_t point = 0;
    std::memcpy(&point, &units[at], width);
    append_utf8(text, point);
  }
  return text;
}

std::string Objects::bytes(Address object) const {
  Address length = memory.word(object + layout.object.length);
  return length ? memory.copy(object + layout.object.bytes, length).bytes : "";
}

std::vector<Address> Objects::list_items(Address list) const {
  Copy head = memory.copy(list, bytes_through(layout.object.list_items));
  Address length = head.at(layout.object.length);
  if (head.at(layout.object.type) != layout.types.list || length > kMostItems) return {};
  return words_in(memory.copy(head.at(layout.object.list_items), length * sizeof(Address)));
}

Address Objects::tuple_item(Address tuple, uint32_t index) const {
  Copy head = memory.copy(tuple, layout.object.tuple_items);
  if (head.at(layout.object.type) != layout.types.tuple) return 0;
  if (index >= head.at(layout.object.length)) return 0;
  return memory.word(tuple + layout.object.tuple_items + index * sizeof(Address));
}

std::vector<std::pair<Address, Address>> Objects::dict_items(Address dict) const {
  Copy head = memory.copy(dict, bytes_through(layout.dict.keys));
  if (head.at(layout.object.type) != layout.types.dict) return {};
  Copy keys = memory.copy(head.at(layout.dict.keys), layout.dict.indices);
  Address count = keys.at(layout.dict.entry_count);
  auto log2_index_bytes = keys.at<uint8_t>(layout.dict.log2_index_bytes);
  if (count == 0 || count > kMostItems || log2_index_bytes > 32) return {};
  Address first = keys.address + layout.dict.indices + (Address{1} << log2_index_bytes);
  // An entry is a key and a value, after a hash unless all the keys are strings.
  size_t entry_words = keys.at<uint8_t>(layout.dict.kind) == 0 ? 3 : 2;
  std::vector<Address> words = words_in(memory.copy(first, count * entry_words * sizeof(Address)));
  std::vector<std::pair<Address, Address>> items;
  for (size_t at = entry_words - 1; at < words.size(); at += entry_words) {
    if (words[at]) items.emplace_back(words[at - 1], words[at]);
  }
  return items;
}

bool Objects::is_native_function(Address callable) const {
  Address type = type_of(callable);
  return type == layout.types.builtin || type == layout.types.builtin_method ||
         type == layout.types.method_descriptor || type == layout.types.slot_wrapper;
}

bool Objects::is_python_function(Address callable) const {
  Address type = callable ? type_of(callable) : 0;
  return type == layout.types.function || type == layout.types.method;
}

bool Objects::is_generator(Address object) const {
  Address type = type_of(object);
  return type == layout.types.generator || type == layout.types.coroutine;
}

std::string Objects::callable_name(Address callable) const {
  Address type = type_of(callable);
  if (type == layout.types.method) {
    callable = memory.word(callable + layout.object.method_function);
    type = type_of(callable);
  }
  if (type == layout.types.function)
    return text(memory.word(callable + layout.object.function_name));
  if (type == layout.types.type) return type_name(callable);
  if (type == layout.types.builtin || type == layout.types.builtin_method) {
    return builtin_name(memory.copy(callable, bytes_through(layout.object.builtin_self)));
  }
  if (type != layout.types.method_descriptor && type != layout.types.slot_wrapper) return {};
  Copy descriptor = memory.copy(callable, bytes_through(layout.object.descriptor_name));
  std::string owner = type_name(descriptor.at(layout.object.descriptor_type));
  std::string name = text(descriptor.at(layout.object.descriptor_name));
  return owner.empty() || name.empty() ? "" : owner + "." + name;
}

// The struct of a task is private to asyncio, but in every release its name follows its coroutine.
std::string Objects::task_name(Address task, Address coroutine) const {
  constexpr size_t kTaskWords = 24;
  std::vector<Address> words = words_in(memory.copy(task, kTaskWords * sizeof(Address)));
  for (size_t at = 0; at + 1 < words.size(); ++at) {
    if (words[at] != coroutine) continue;
    Address name = words[at + 1];
    if (type_of(name) != layout.types.integer) return text(name);
    // From Python 3.12, a task that was given no name holds only its number.
    return "Task-" + std::to_string(memory.copy(name + layout.object.digits, 4).at<uint32_t>(0));
  }
  return {};
}

std::string Objects::type_name(Address type) const {
  std::string name = memory.c_string(memory.word(type + layout.object.type_name));
  if (name.ends_with("._VariableFunctionsClass")) return "torch";  // which holds torch's functions
  return name.substr(name.rfind('.') + 1);
}

std::string Objects::builtin_name(const Copy& builtin) const {
  // The name is the first field of a PyMethodDef.
  std::string name = memory.c_string(memory.word(builtin.at(layout.object.builtin_definition)));
  Address self = builtin.at(layout.object.builtin_self), type = self ? type_of(self) : 0;
  if (name.empty() || type == 0 || type == layout.types.module) return name;
  std::string owner = type_name(type == layout.types.type ? self : type);
  // pybind11 binds each function to an object of its own, which means nothing to a user.
  bool is_binding = owner == "PyCapsule" || owner.starts_with("pybind11_");
  return owner.empty() || is_binding ? name : owner + "." + name;
}

}  // namespace tickline::sampler
