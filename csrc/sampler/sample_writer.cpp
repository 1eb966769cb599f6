#include "sampler/sample_writer.h"

#include <array>
#include <bit>

namespace tickline::sampler {
namespace {

// Recursion can make nearly every stack new. Past about 60 MB of tree, the new part of a stack is
// stored with its sample.
constexpr size_t kMostNodes = 1 << 20;
constexpr size_t kLongestTaskName = 200;

}  // namespace

SampleWriter::SampleWriter(const PublishedSettings& run, ChildCounts& counts,
                           const std::string& path) {
  RecordingOptions options = run.options;
  options.thread_time = false;
  options.set_aside_bytes = options.own_bytes();
  recording_ = std::make_shared<Recording>(options, run.run, path, true);
  std::lock_guard lock(recorder_mutex());
  recording_->join_budget(counts.bytes);
  log_ = recording_->open_log();
}

SampleWriter::~SampleWriter() {
  std::lock_guard lock(recorder_mutex());
  recording_->close();
}

NameId SampleWriter::store(const Frame& frame) {
  Code& code = *frame.code;
  std::string text;
  if (code.stored_as == kNoName) {
    uint32_t flags = 0;
    if (code.is_users) flags |= StoredCode::kUsers;
    if (code.is_coroutine) flags |= StoredCode::kCoroutine;
    if (code.role == Code::Role::kImport) flags |= StoredCode::kImport;
    append_bytes(text, StoredCode{code.first_line, flags});
    code.stored_as =
        recording_->intern(Kind::kCode, text.append(code.name.c_str()) + '\0' + code.file);
    text.clear();
  }
  append_bytes(text, StoredFrame{code.stored_as, frame.line});
  return log_->name(Kind::kFrame, text += frame.called);
}

EncodedSample SampleWriter::encode(const StoredSample& fields, const Stack& stack) {
  EncodedSample sample{fields, kNoName, stack.task.substr(0, kLongestTaskName)};
  sample.fields.task_bytes = static_cast<uint16_t>(sample.text.size());
  std::vector<NameId> frames;
  for (const Frame& frame : stack.frames) frames.push_back(store(frame));

  uint32_t node = 0, shared = 0;
  auto key = [&](NameId frame) { return uint64_t{node} << 32 | frame; };
  for (; shared < frames.size(); ++shared) {
    auto child = children_.find(key(frames[shared]));
    if (child == children_.end()) break;
    node = child->second;
  }
  if (shared == frames.size() && (sample.stack = nodes_[node].stack) != kNoName) return sample;

  std::string text;
  append_bytes(text, StoredStack{nodes_[node].first_stack, shared});
  for (size_t at = shared; at < frames.size(); ++at) append_bytes(text, frames[at]);
  NameId name = nodes_.size() < kMostNodes ? recording_->intern(Kind::kStack, text) : kNoName;
  if (name < kFirstName) {
    sample.text += text;
    return sample;
  }
  for (; shared < frames.size(); ++shared) {
    node = children_[key(frames[shared])] = static_cast<uint32_t>(nodes_.size());
    nodes_.push_back({name});
  }
  sample.stack = nodes_[node].stack = name;
  return sample;
}

void SampleWriter::write(const EncodedSample& sample) {
  auto values = std::bit_cast<std::array<int64_t, 3>>(sample.fields);
  log_->put(Op::kSample, sample.stack, {values[0], values[1], values[2]}, sample.text);
}

}  // namespace tickline::sampler
