#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kernels/column.h"

namespace tickline {

// Numbers distinct strings from 0, keeping them end to end in one buffer.
class TextTable {
 public:
  TextTable() { offsets.push_back(0); }

  int32_t intern(std::string_view text) {
    if (2 * size() >= slots_.size()) rehash();
    int32_t& slot = find(text);
    if (slot == kEmpty) {
      slot = static_cast<int32_t>(size());
      blob.append(text);
      offsets.push_back(static_cast<int64_t>(blob.size()));
    }
    return slot;
  }

  size_t size() const { return offsets.size() - 1; }

  std::string_view operator[](size_t id) const {
    return {blob.data() + offsets[id], static_cast<size_t>(offsets[id + 1] - offsets[id])};
  }

  Column<char> blob;
  Column<int64_t> offsets;

 private:
  static constexpr int32_t kEmpty = -1;

  int32_t& find(std::string_view text) {
    size_t mask = slots_.size() - 1;
    size_t at = std::hash<std::string_view>{}(text)&mask;
    while (slots_[at] != kEmpty && (*this)[slots_[at]] != text) at = (at + 1) & mask;
    return slots_[at];
  }

  void rehash() {
    slots_.assign(slots_.empty() ? 256 : 2 * slots_.size(), kEmpty);
    for (size_t id = 0; id < size(); ++id) find((*this)[id]) = static_cast<int32_t>(id);
  }

  std::vector<int32_t> slots_;
};

}  // namespace tickline
