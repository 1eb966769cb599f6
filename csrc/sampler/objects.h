// Reads the few kinds of Python object that hold names. Each method checks the object's type first,
// and returns an empty value if anything is amiss.
#pragma once

#include <string>
#include <vector>

#include "sampler/layout.h"
#include "sampler/remote_memory.h"

namespace tickline::sampler {

// From Python 3.14, the low bits of a reference in a frame say who owns it.
constexpr Address untagged(Address reference) { return reference & ~Address{3}; }

class Objects {
 public:
  Objects(const RemoteMemory& memory, const tickline_layout& layout)
      : memory(memory), layout(layout) {}

  Address type_of(Address object) const { return memory.word(object + layout.object.type); }

  std::string text(Address str) const;  // as UTF-8
  std::string bytes(Address object) const;
  std::vector<Address> list_items(Address list) const;
  Address tuple_item(Address tuple, uint32_t index) const;

  // The keys and values of a small dict that is not an instance's.
  std::vector<std::pair<Address, Address>> dict_items(Address dict) const;

  std::string type_name(Address type) const;
  bool is_native_function(Address callable) const;
  bool is_python_function(Address callable) const;
  bool is_generator(Address object) const;  // or a coroutine

  // The qualified name of a function, method or class, such as "Connection.commit".
  std::string callable_name(Address callable) const;

  // The name of `task`, if it is an asyncio task that runs `coroutine`.
  std::string task_name(Address task, Address coroutine) const;

  const RemoteMemory& memory;
  const tickline_layout& layout;

 private:
  std::string builtin_name(const Copy& builtin) const;
};

}  // namespace tickline::sampler
