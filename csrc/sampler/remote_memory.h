// Copies another process's memory, without stopping it. What is copied may be torn, stale or
// meaningless, so nothing in it is trusted.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace tickline::sampler {

using Address = uint64_t;

inline constexpr size_t kSmallestPage = 4096, kLargestCopy = 4 << 20;

// A copy of the bytes at `address`.
struct Copy {
  Copy() = default;
  Copy(Address from, size_t size) : address(from), bytes(size, '\0') {}

  bool holds(Address from, size_t size) const {
    return from >= address && size <= bytes.size() && from - address <= bytes.size() - size;
  }

  // Returns 0 for a field that is not inside the copy, and so for TICKLINE_ABSENT.
  template <class T = Address>
  T at(int64_t offset) const {
    T value{};
    if (holds(address + offset, sizeof value)) std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  }

  Address address = 0;
  std::string bytes;
};

class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  pid_t pid() const { return pid_; }

  // Returns false, with errno set, unless every byte was copied.
  bool read(Address from, void* to, size_t size) const;

  // Fills in all the copies, with as few system calls as it can. One that reaches an unmapped page
  // is cut short there.
  void read_each(std::span<Copy> copies) const;

  // The next three return an empty or zero value on failure.
  Copy copy(Address from, size_t size) const;
  Address word(Address from) const;
  std::string c_string(Address from) const;

 private:
  const pid_t pid_;
};

}  // namespace tickline::sampler
