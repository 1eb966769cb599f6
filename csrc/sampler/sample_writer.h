// Stores one process's samples, as core/sample_record.h describes.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "core/process_tree.h"
#include "core/sample_record.h"
#include "sampler/stack_reader.h"

namespace tickline::sampler {

// A sample in the form in which it is stored, so that it can be repeated without its stack.
struct EncodedSample {
  StoredSample fields{};
  NameId stack = kNoName;
  std::string text;
};

class SampleWriter {
 public:
  // Throws std::system_error if it cannot create the file.
  SampleWriter(const PublishedSettings& run, ChildCounts& counts, const std::string& path);
  SampleWriter(const SampleWriter&) = delete;
  SampleWriter& operator=(const SampleWriter&) = delete;
  ~SampleWriter();

  void begin_round() { log_->put(Tag::kMark, kNoName); }
  EncodedSample encode(const StoredSample& fields, const Stack& stack);
  void write(const EncodedSample& sample);

 private:
  // The stacks form a tree, from their outermost frames.
  struct Node {
    NameId first_stack;      // the first that was stored with these frames at its start
    NameId stack = kNoName;  // the one that has exactly these frames
  };

  NameId store(const Frame& frame);

  std::shared_ptr<Recording> recording_;
  std::shared_ptr<ThreadLog> log_;
  std::vector<Node> nodes_{{kNoName}};
  std::unordered_map<uint64_t, uint32_t> children_;  // by [parent node: 32][frame: 32]
};

}  // namespace tickline::sampler
