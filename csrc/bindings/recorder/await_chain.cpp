#include "bindings/recorder/await_chain.h"

#include <string>
#include <unordered_map>

#include "bindings/recorder/asgi.h"
#include "bindings/recorder/lookup.h"
#include "bindings/recorder/profile_hook.h"
#include "bindings/recorder/python_thread.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;
using namespace lookup;

// Each distinct chain has a name, which is never overwritten. Recursion must not make endless ones.
constexpr size_t kMostLinks = 12, kDeepest = 200;

struct Attributes {
  PyObject *code, *frame, *awaited;
};

std::optional<Attributes> attributes_of_frame_owner(PyObject* object) {
  if (PyCoro_CheckExact(object)) {
    return {{interned<"cr_code">(), interned<"cr_frame">(), interned<"cr_await">()}};
  }
  if (PyGen_CheckExact(object)) {
    return {{interned<"gi_code">(), interned<"gi_frame">(), interned<"gi_yieldfrom">()}};
  }
  if (PyAsyncGen_CheckExact(object)) {
    return {{interned<"ag_code">(), interned<"ag_frame">(), interned<"ag_await">()}};
  }
  return std::nullopt;
}

// Returns the object that has a frame, or null if `object` is a future or the like. CPython's own
// wrappers show what is inside them only to the garbage collector.
py::object unwrapped(py::handle object) {
  PyObject* inner = object.ptr();
  while (PyObject* wrapped = inner ? wrapped_coroutine(inner) : nullptr) inner = wrapped;
  if (!inner || attributes_of_frame_owner(inner)) return py::reinterpret_borrow<py::object>(inner);
  std::string_view type = Py_TYPE(inner)->tp_name;
  PyObject* found = nullptr;
  if (type == "coroutine_wrapper" || type.starts_with("async_generator_a")) {
    auto take_first = [](PyObject* member, void* result) {
      if (attributes_of_frame_owner(member)) *static_cast<PyObject**>(result) = member;
      return 1;
    };
    Py_TYPE(inner)->tp_traverse(inner, take_first, &found);
  }
  return py::reinterpret_borrow<py::object>(found);
}

PyCodeObject* code_in(const py::object& code) {
  return reinterpret_cast<PyCodeObject*>(code.ptr());
}

struct KnownChains {
  uint32_t recording = 0;
  uint64_t codes_freed = 0;  // the address of a code object that is freed may be another's next
  std::unordered_map<std::string, NameId> names;
};

thread_local KnownChains t_known;

}  // namespace

size_t AwaitChain::read(PyObject* coroutine) {
  std::vector<Link> before = std::exchange(links_, {});
  callee_ = py::object();
  py::object at = unwrapped(coroutine);
  for (size_t depth = 0; at && depth < kDeepest; ++depth) {
    Attributes names = *attributes_of_frame_owner(at.ptr());
    py::object code = checked(PyObject_GetAttr(at.ptr(), names.code));
    py::object awaited = unwrapped(checked(PyObject_GetAttr(at.ptr(), names.awaited)));
    if (!code || !PyCode_Check(code.ptr())) break;
    CodeInfo* info = info_of_suspended(code_in(code));
    if (info->origin != Origin::kProgram) {
      if (info->origin != Origin::kTickline && (links_.empty() || !callee_)) callee_ = code;
    } else if (links_.size() < kMostLinks) {
      py::object frame = checked(PyObject_GetAttr(at.ptr(), names.frame));
      if (!frame || !PyFrame_Check(frame.ptr())) break;
      int instruction = PyFrame_GetLasti(reinterpret_cast<PyFrameObject*>(frame.ptr()));
      // Holding on to an asynchronous generator would put off its clean-up.
      auto held = [](const py::object& each) {
        return each && PyAsyncGen_CheckExact(each.ptr()) ? py::object() : each;
      };
      links_.push_back({held(at), held(awaited), code, info, instruction});
      callee_ = py::object();
    }
    at = std::move(awaited);
  }
  size_t same = 0;
  for (size_t link = 0; link < std::min(before.size(), links_.size()); ++link) {
    if (!links_[link].coroutine || !links_[link].coroutine.is(before[link].coroutine)) break;
    ++same;
    if (!links_[link].awaited || !links_[link].awaited.is(before[link].awaited)) break;
    ++same;
  }
  return same;
}

void AwaitChain::clear() {
  // Releasing an object can run code, which must find this chain empty.
  std::vector<Link> released = std::exchange(links_, {});
  callee_ = py::object();
}

int AwaitChain::traverse(visitproc visit, void* arg) const {
  for (const Link& link : links_) {
    Py_VISIT(link.coroutine.ptr());
    Py_VISIT(link.awaited.ptr());
  }
  return 0;
}

NameId AwaitChain::name(py::handle namer) const {
  ThreadLog* log = recorder::thread_log();
  if (!log) return kNoName;
  uint32_t recording = log->recording_id();
  uint64_t freed = g_code_infos_freed.load(std::memory_order_relaxed);
  if (t_known.recording != recording || t_known.codes_freed != freed) t_known = {recording, freed};

  std::string key;
  auto add = [&](auto value) { key.append(reinterpret_cast<const char*>(&value), sizeof value); };
  add(callee_.ptr());
  for (const Link& link : links_) add(link.code.ptr()), add(link.instruction);
  if (auto known = t_known.names.find(key); known != t_known.names.end()) return known->second;

  py::list frames;
  for (const Link& link : links_) frames.append(py::make_tuple(link.code, link.instruction));
  py::object text = namer(frames, callee_ ? callee_ : py::none());
  log = recorder::thread_log();
  if (!log || log->recording_id() != recording) return kNoName;
  return t_known.names[key] = log->name(Kind::kTurn, text_of(text).value_or(""));
}

#if TICKLINE_HAS_MONITORING

void AwaitChain::count_new_calls(size_t) const {}
void AwaitChain::record_suspension(Ticks) const {}

#else

void AwaitChain::count_new_calls(size_t same) const {
  for (size_t at = (same + 1) / 2; at < links_.size() && is_hook_resting(); ++at) {
    if (links_[at].coroutine) count_unhooked_call(code_in(links_[at].code), *links_[at].info);
  }
}

void AwaitChain::record_suspension(Ticks since) const {
  for (const Link& link : links_) {
    ThreadLog* log = link.coroutine && is_hook_resting() ? python_log() : nullptr;
    if (!log) continue;
    NameId name = log->cached_name(link.info->await_site);
    if (name == kNoName) {
      std::string text = function_name(code_in(link.code));
      name = log->cache_name_slow(link.info->await_site, Kind::kAwait, text);
    }
    log->put(Op::kFinished, name, {static_cast<int64_t>(since)});
  }
}

#endif

}  // namespace tickline::bindings
