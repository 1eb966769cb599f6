// What an event means. The rules themselves are in python/tickline/_formats/dialects.py.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tickline::chrome {

// Phases, in the groups that are read alike.
enum class Shape : uint8_t { kSlice, kInstant, kCounter, kFlow, kOther };

enum class Table : uint8_t { kSpans, kOverlays, kMarks, kNone };

struct Rule {
  Shape shape;
  std::optional<std::string> category, name;  // empty matches any
  uint8_t kind;                               // handed back with the label
  Table table;
  uint32_t args;  // a bit for each `Arg` that has its meaning here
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
