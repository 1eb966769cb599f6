#include "bindings/recorder/torch_modules.h"

#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "bindings/recorder/lookup.h"
#include "core/json_text.h"
#include "core/recorder.h"

namespace tickline::bindings::torch_modules {
namespace {

namespace py = pybind11;

// The recorder's mutex guards this.
std::map<std::string, std::map<const void*, size_t>> g_instance_numbers;

// Maps a module's address to a tuple: a weak reference to it, one to its root, and its arguments.
// The references are weak so that no module is kept alive, and show when an address is reused.
PyObject* g_places;

// Maps a class's name to a list of weak references to its instances that are roots.
PyObject* g_roots;

struct Member {
  py::object module;
  std::string path;
};

std::string class_name(py::handle module) { return Py_TYPE(module.ptr())->tp_name; }

py::int_ address_of(py::handle module) { return reinterpret_cast<uintptr_t>(module.ptr()); }

// Returns the module's entry in g_places, or null unless both it and its root are still alive.
py::object place_of(py::handle module) {
  py::object place = lookup::item(g_places, address_of(module));
  if (!place) return place;
  auto entry = py::reinterpret_borrow<py::tuple>(place);
  return entry[0]().is(module) && !entry[1]().is_none() ? place : py::object();
}

// Lists `module` and all below it, each once, in the order of named_modules().
void list_members(py::object module, const std::string& path, std::set<PyObject*>& seen,
                  std::vector<Member>& members) {
  if (module.is_none() || !seen.insert(module.ptr()).second) return;
  members.push_back({module, path});
  py::object children = lookup::item(lookup::dict_of(module), lookup::interned<"_modules">());
  if (!children || !PyDict_Check(children.ptr())) return;
  PyObject *key, *child;
  for (Py_ssize_t at = 0; compat::next_member(children.ptr(), at, key, child);) {
    std::string name = lookup::text_of(py::reinterpret_steal<py::object>(key)).value_or("?");
    list_members(py::reinterpret_steal<py::object>(child), path.empty() ? name : path + "." + name,
                 seen, members);
  }
}

// A root takes over the number of one that has died, so that modules which are made afresh for each
// call share a number, while two models that are alive together do not.
size_t root_number(py::handle root) {
  auto roots =
      py::handle(g_roots).attr("setdefault")(class_name(root), py::list()).cast<py::list>();
  size_t vacant = roots.size();
  for (size_t at = vacant; at-- > 0;) {
    py::object other = roots[at]();
    if (other.is(root)) return at;
    if (other.is_none()) vacant = at;
  }
  if (vacant == roots.size()) {
    roots.append(py::weakref(root));
  } else {
    roots[vacant] = py::weakref(root);
  }
  return vacant;
}

void add_root(py::handle root) {
  std::set<PyObject*> seen;
  std::vector<Member> members;
  list_members(py::reinterpret_borrow<py::object>(root), "", seen, members);
  std::string prefix = "\"Module root\":";
  json::append_string(prefix, class_name(root) + "_" + std::to_string(root_number(root)));
  for (const Member& member : members) {
    // A temporary container of some of a model's layers must not take them from that model.
    if (py::object place = place_of(member.module)) {
      if (!seen.contains(py::reinterpret_borrow<py::tuple>(place)[1]().ptr())) continue;
    }
    std::string arguments = prefix + ",\"Module path\":";
    json::append_string(arguments, member.path);
    py::handle{g_places}[address_of(member.module)] =
        py::make_tuple(py::weakref(member.module), py::weakref(root), py::bytes(arguments));
  }
}

}  // namespace

void reset() {
  for (PyObject** table : {&g_places, &g_roots}) {
    if (!*table) *table = py::dict().release().ptr();
    PyDict_Clear(*table);
  }
  std::lock_guard lock(recorder_mutex());
  g_instance_numbers.clear();
}

std::string span_name(py::handle module) {
  std::string type = class_name(module);
  std::lock_guard lock(recorder_mutex());
  auto& numbers = g_instance_numbers[type];
  size_t number = numbers.try_emplace(module.ptr(), numbers.size()).first->second;
  return "nn.Module: " + type + "_" + std::to_string(number);
}

std::string span_arguments(py::handle module) try {
  py::object place = place_of(module);
  if (!place) {
    add_root(module);
    place = place_of(module);
  }
  return place ? py::reinterpret_borrow<py::tuple>(place)[2].cast<std::string>() : "";
} catch (const std::exception&) {
  // Python is out of memory, or something in `_modules` cannot be weakly referenced.
  PyErr_Clear();
  return "";
}

}  // namespace tickline::bindings::torch_modules
