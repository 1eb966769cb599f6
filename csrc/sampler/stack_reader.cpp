#include "sampler/stack_reader.h"

#include <algorithm>
#include <ranges>

namespace tickline::sampler {
namespace {

// The name of a decorator's inner function, or of the method through which an object is called,
// says less than the name that the caller used.
bool is_wrapper(const Code& code) {
  return !code.is_users && (code.name.find("<locals>") != code.name.npos ||
                            code.name.ends_with("__call__") || code.name.ends_with("_call_impl"));
}

}  // namespace

std::optional<Stack> StackReader::read(const Copy& thread, bool is_running, Address current_tasks) {
  std::optional<std::vector<LiveFrame>> found = walker_.walk(thread, is_running);
  if (!found) return std::nullopt;
  std::vector<LiveFrame>& frames = *found;
  Stack stack;
  if (frames.empty()) return stack;

  // A forked worker still has the frames in which its parent started it.
  auto has_role = [](Code::Role role) {
    return [role](const LiveFrame& frame) { return frame.code->role == role; };
  };
  auto start = std::find_if(frames.rbegin(), frames.rend(), has_role(Code::Role::kStartsWorker));
  if (start != frames.rend()) frames.erase(frames.begin(), start.base() - 1);
  if (std::ranges::all_of(frames, has_role(Code::Role::kTickline))) return std::nullopt;
  // tickline's wrappers are left out, unless one of them is what the thread is running.
  auto leaf = frames.end() - 1;
  frames.erase(std::remove_if(frames.begin(), leaf, has_role(Code::Role::kTickline)), leaf);

  for (size_t at = 0; at < frames.size(); ++at) {
    const LiveFrame& frame = frames[at];
    const LiveFrame* next = at + 1 < frames.size() ? &frames[at + 1] : nullptr;
    stack.frames.push_back({frame.code, frame.instruction().line, called_by(frame, next)});
  }
  auto outermost = std::ranges::find_if(frames, [](const auto& x) { return x.code->is_coroutine; });
  if (outermost != frames.end()) stack.task = task_of(*outermost, thread, current_tasks);
  return stack;
}

std::string StackReader::called_by(const LiveFrame& frame, const LiveFrame* next) const {
  if (frame.code->role == Code::Role::kImport) {
    // A dead frame may point at any string, so take only what can be a module's name.
    std::string module = objects_.text(walker_.local_of(frame, 0));
    bool is_name = !module.empty() && std::ranges::all_of(module, [](unsigned char each) {
      return std::isalnum(each) || each == '_' || each == '.' || each >= 0x80;
    });
    return import_span_name(is_name ? module : "?");
  }
  if (next && !(frame.code->is_users && is_wrapper(*next->code))) return {};
  // While a Python function runs, the slot of its callable no longer owns it.
  Address callable = next ? 0 : walker_.callable_of(frame);
  std::string name = callable ? objects_.callable_name(callable) : "";
  int32_t index = frame.instruction().callable_name;
  return name.empty() && index >= 0 ? objects_.text(objects_.tuple_item(frame.code->names, index))
                                    : name;
}

// A task that is not one of asyncio's, such as trio's, is named after its coroutine.
std::string StackReader::task_of(const LiveFrame& coroutine, const Copy& thread,
                                 Address current_tasks) const {
  int32_t field = objects_.layout.thread.task;
  auto tasks_by_loop =
      field == TICKLINE_ABSENT
          ? objects_.dict_items(current_tasks)
          : std::vector{std::pair(Address{0}, objects_.memory.word(thread.address + field))};
  for (auto [loop, task] : tasks_by_loop) {
    std::string name =
        objects_.task_name(task, coroutine.address - objects_.layout.frame.in_generator);
    if (!name.empty()) return name;
  }
  return coroutine.code->name;
}

}  // namespace tickline::sampler
