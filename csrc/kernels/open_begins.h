// The B events of one thread that no E has closed yet.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tickline::chrome {

// A stack from which the latest entry of a given name can also be taken, in constant time. Names
// are ids below `names`, or -1 for none.
class OpenBegins {
 public:
  explicit OpenBegins(size_t names) : latest_(names + 1, kNone) {}

  void push(size_t event, int32_t name) {
    stack_.push_back({event, latest_of(name), name, true});
    latest_of(name) = stack_.size() - 1;
  }

  // Removes the latest entry of this name, or else the latest of all, and returns its event.
  std::optional<size_t> take(int32_t name) {
    if (stack_.empty()) return {};
    bool is_known = name >= 0 && latest_of(name) != kNone;
    Entry& entry = is_known ? stack_[latest_of(name)] : stack_.back();
    latest_of(entry.name) = entry.earlier;
    entry.is_open = false;
    size_t event = entry.event;
    while (!stack_.empty() && !stack_.back().is_open) stack_.pop_back();
    return event;
  }

  // Returns how many entries were still open.
  int64_t clear() {
    int64_t count = 0;
    while (take(-1)) ++count;
    return count;
  }

 private:
  static constexpr size_t kNone = SIZE_MAX;

  struct Entry {
    size_t event;
    size_t earlier;  // the position of the previous open entry with this name
    int32_t name;
    bool is_open;
  };

  size_t& latest_of(int32_t name) { return latest_[name + 1]; }

  std::vector<Entry> stack_;
  std::vector<size_t> latest_;
};

}  // namespace tickline::chrome
