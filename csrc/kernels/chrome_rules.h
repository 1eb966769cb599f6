// The rules that classify the events of a Chrome trace. The Python reader supplies the list.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tickline::chrome {

// The Chrome phases ("ph"), grouped by how they are read.
enum class Shape : uint8_t { kSlice, kInstant, kCounter, kFlow, kOther };

enum class Table : uint8_t { kSpans, kOverlays, kMarks, kNone };

struct Rule {
  Shape shape;
  std::optional<std::string> category, name;  // nullopt matches anything
  uint8_t kind;                               // not used here; Python reads it
  Table table;
  uint32_t args;  // a bit for each `Arg` that is interpreted for these events
};

// The index of the first rule that matches, or -1.
inline int32_t find_rule(const std::vector<Rule>& rules, Shape shape, std::string_view category,
                         std::string_view name) {
  for (size_t index = 0; index < rules.size(); ++index) {
    const Rule& rule = rules[index];
    if (rule.shape == shape && (!rule.category || *rule.category == category) &&
        (!rule.name || *rule.name == name)) {
      return static_cast<int32_t>(index);
    }
  }
  return -1;
}

}  // namespace tickline::chrome
