#include "sampler/stack_reader.h"

#include <algorithm>
#include <ranges>

namespace tickline::sampler {
namespace {

// Such as a decorator's wrapper, whose name says nothing of what it wraps.
bool is_inner_function(std::string_view name) { return name.find("<locals>") != name.npos; }

}  // namespace

std::optional<Stack> StackReader::read(const Copy& thread, bool is_running, Address current_tasks,
                                       Address followed_loop) {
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
  stack.loop = find_main_loop(frames, followed_loop, reader_, objects_);
  return stack;
}

std::string StackReader::called_by(const LiveFrame& frame, const LiveFrame* next) const {
  if (frame.code->role == Code::Role::kImport) {
    // A dead frame may point at any string, so take only what can be a module's name.
    std::string module = objects_.text(reader_.local_of(frame, 0));
    bool is_name = !module.empty() && std::ranges::all_of(module, [](unsigned char each) {
      return std::isalnum(each) || each == '_' || each == '.' || each >= 0x80;
    });
    return import_span_name(is_name ? module : "?");
  }
  std::string name;
  if (!next) {
    if (Address callable = reader_.callable_of(frame)) name = objects_.callable_name(callable);
  } else if (!frame.code->is_users || next->code->is_users) {
    return {};
  } else if (next->code->name == "Module._wrapped_call_impl") {
    // Every module of torch's is called through this one method.
    name = objects_.type_name(objects_.type_of(reader_.local_of(*next, 0)));
  } else if (is_inner_function(next->code->name)) {
    name = objects_.callable_name(next->function);  // as functools.wraps has set it
    if (is_inner_function(name)) name.clear();
  } else {
    return {};
  }
  int32_t index = frame.instruction().callable_name;
  return name.empty() && index >= 0 ? objects_.text(objects_.tuple_item(frame.code->names, index))
                                    : name;
}

// A task is named after its coroutine if it is not one of asyncio's, or if it has stopped running
// since its stack was read.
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
