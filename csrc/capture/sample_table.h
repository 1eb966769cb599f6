// Decodes the samples of a run's processes into columns. The input may be damaged.
#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/capture.h"
#include "capture/catalog.h"
#include "capture/timebase.h"
#include "core/sample_record.h"
#include "kernels/text_table.h"

namespace tickline {

struct SampledFrame {
  auto operator<=>(const SampledFrame&) const = default;

  std::string function, file, called;
  int32_t first_line = 0, line = 0;
  uint32_t flags = 0;  // of StoredCode
};

// A thread as the sampler saw it at `start`, and then `count - 1` more times without it having run.
// It stands for the time until the thread's next row.
struct SampleRow {
  int64_t start, duration;
  int32_t capture;
  uint32_t tid;
  int32_t count, stack, task;  // a stack or a task of -1 is none
  ThreadState state;
  bool has_switched, holds_gil;
  int32_t turns;
  int64_t last_seen;
  bool is_last;  // the sampler then found the thread gone
};

class SampleTable {
 public:
  // A stack is its innermost frame, inside the stack `parent`, which is -1 or an earlier one.
  struct Stack {
    int32_t parent, frame;
    uint32_t depth;
  };

  // Adds the samples of one process, and returns their rows, sorted by thread and time. `skips` are
  // that process's, by tid.
  std::span<const SampleRow> add(size_t index, const Capture& process, Timebase timebase,
                                 const std::map<uint32_t, Catalog::Skip>& skips);

  std::vector<SampleRow> rows;
  std::vector<Stack> stacks;
  std::vector<SampledFrame> frames;
  TextTable tasks;
  uint64_t damaged_records = 0;

 private:
  static constexpr int32_t kDamaged = -2;

  void read_catalog(const Catalog& catalog);
  int32_t frame_in(std::string_view text, const Catalog& catalog);
  int32_t intern(const SampledFrame& frame);
  int32_t stack_in(std::string_view text);
  int32_t known(NameId name, Kind kind) const;

  std::map<SampledFrame, int32_t> frame_ids_;
  std::unordered_map<uint64_t, int32_t> stack_ids_;  // by [parent: 32][frame: 32]
  // The current file's frames and stacks, by name minus kFirstName.
  std::vector<std::pair<Kind, int32_t>> by_name_;
};

}  // namespace tickline
