#include "kernels/drawing.h"

#include <stdexcept>
#include <unordered_map>
#include <vector>

namespace tickline {
namespace {

// The latest box at one depth of a track.
struct Latest {
  size_t box;
  int64_t end, longest;
};

}  // namespace

bool pack_boxes(const Intervals& spans, std::span<const int32_t> label,
                std::span<const int64_t> stride, BoxLimits limits, Column<Box>& boxes,
                Column<Member>& members) {
  std::vector<Latest> depths;
  std::vector<int64_t> until_listed(stride.size(), 1);
  auto note_member = [&](size_t box, int32_t member) {
    auto index = static_cast<size_t>(member);
    if (index >= stride.size()) throw std::invalid_argument("a label has no stride");
    if (stride[index] == 0 || --until_listed[index] > 0) return;
    until_listed[index] = stride[index];
    members.push_back({static_cast<int64_t>(box), member});
  };
  for (size_t row = 0; row < spans.size(); ++row) {
    if (row > 0 && spans.track[row] != spans.track[row - 1]) depths.clear();
    if (!spans.outside.empty() && spans.outside[row]) continue;
    int64_t start = spans.start[row], duration = spans.duration[row], end = start + duration;
    size_t depth = 0;
    while (depth < depths.size() && depths[depth].end > start) ++depth;
    if (depth == limits.depth) continue;

    if (depth == depths.size()) {
      depths.emplace_back();
    } else if (Box& run = boxes[depths[depth].box];
               duration < limits.grain && start - run.start < limits.grain) {
      Latest& latest = depths[depth];
      latest.end = run.end = end;
      ++run.count;
      if (duration > latest.longest) {
        latest.longest = duration;
        run.label = label[row];
      }
      note_member(latest.box, label[row]);
      continue;
    }
    if (boxes.size() == limits.boxes) return false;
    note_member(boxes.size(), label[row]);
    depths[depth] = {boxes.size(), end, duration};
    boxes.push_back({spans.track[row], static_cast<int64_t>(depth), start, end, label[row], 1});
  }
  return true;
}

void number_paths(std::span<const int32_t> parent, std::span<const int32_t> name,
                  std::span<int32_t> path, Column<PathLink>& links) {
  std::unordered_map<uint64_t, int32_t> known;
  for (size_t row = 0; row < parent.size(); ++row) {
    if (std::cmp_greater_equal(parent[row], row)) {
      throw std::invalid_argument("a parent follows its child");
    }
    int32_t above = parent[row] < 0 ? -1 : path[parent[row]];
    path[row] = above;
    if (name[row] < 0) continue;
    uint64_t key = static_cast<uint64_t>(above + 1) << 32 | static_cast<uint32_t>(name[row]);
    auto [found, is_new] = known.try_emplace(key, static_cast<int32_t>(links.size()));
    if (is_new) links.push_back({above, name[row]});
    path[row] = found->second;
  }
}

}  // namespace tickline
