#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "kernels/column.h"

namespace tickline {

// Interns strings. Ids count from 0, and the strings are stored one after another in a single
// buffer.
class TextTable {
 public:
  TextTable() { offsets.push_back(0); }

  [[gnu::always_inline]] int32_t intern(std::string_view text) {
    if (2 * size() >= slots_.size()) rehash();
    int32_t& slot = find(text);
    if (slot == kEmpty) slot = add(text);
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

  template <class Word>
  static uint64_t load(const char* at) {
    Word word;
    std::memcpy(&word, at, sizeof word);
    return word;
  }

  static uint64_t mix(uint64_t a, uint64_t b) {
    auto product = static_cast<__uint128_t>(a ^ 0x9E3779B97F4A7C15) * (b ^ 0xD1B54A32D192ED03);
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  // The trace scanner interns several strings for each event, so this hash is inlined and reads
  // sixteen bytes at a time.
  static uint64_t hash(std::string_view text) {
    const char *at = text.data(), *end = at + text.size();
    uint64_t state = text.size();
    if (text.size() >= 8) {
      for (; end - at > 16; at += 16) {
        state = mix(load<uint64_t>(at), load<uint64_t>(at + 8) ^ state);
      }
      return mix(load<uint64_t>(std::min(at, end - 8)), load<uint64_t>(end - 8) ^ state);
    }
    if (text.size() >= 4) return mix(load<uint32_t>(at) << 32 | load<uint32_t>(end - 4), state);
    for (; at != end; ++at) state = state << 8 | load<uint8_t>(at);
    return mix(state, 0);
  }

  // Most texts are so short that a call to memcmp would cost more than the comparison.
  static bool same(std::string_view a, std::string_view b) {
    size_t size = a.size();
    if (size != b.size() || size < 4 || size > 24) return a == b;
    auto differ = [&]<class Word>(Word, size_t at) {
      return load<Word>(a.data() + at) ^ load<Word>(b.data() + at);
    };
    if (size < 8) return !(differ(uint32_t{}, 0) | differ(uint32_t{}, size - 4));
    return !(differ(uint64_t{}, 0) | differ(uint64_t{}, size / 2 - 4) |
             differ(uint64_t{}, size - 8));
  }

  [[gnu::always_inline]] int32_t& find(std::string_view text) {
    size_t mask = slots_.size() - 1;
    size_t at = hash(text) & mask;
    while (slots_[at] != kEmpty && !same((*this)[slots_[at]], text)) at = (at + 1) & mask;
    return slots_[at];
  }

  [[gnu::noinline]] int32_t add(std::string_view text) {
    blob.append(text);
    offsets.push_back(static_cast<int64_t>(blob.size()));
    return static_cast<int32_t>(size() - 1);
  }

  [[gnu::noinline]] void rehash() {
    slots_.assign(slots_.empty() ? 256 : 2 * slots_.size(), kEmpty);
    for (size_t id = 0; id < size(); ++id) find((*this)[id]) = static_cast<int32_t>(id);
  }

  std::vector<int32_t> slots_;
};

}  // namespace tickline
