// How a Python function is named, and whose it is. The call hooks and the sampler must agree on
// both.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace tickline {

// Folders, each ending in a slash.
struct CodeRoots {
  bool is_ticklines(std::string_view file) const { return file.starts_with(tickline); }

  bool is_librarys(std::string_view file) const {
    return file.starts_with("<frozen ") || file.find("/site-packages/") != file.npos ||
           file.find("/dist-packages/") != file.npos ||
           std::ranges::any_of(libraries, [&](const auto& root) { return file.starts_with(root); });
  }

  std::string tickline;
  std::vector<std::string> libraries;
};

// Whether this is the function that imports a module. Its first argument is the module's name.
inline bool is_import_function(std::string_view name, std::string_view file) {
  return name == "_find_and_load" && file == "<frozen importlib._bootstrap>";
}

inline std::string import_span_name(std::string_view module) {
  return "import " + std::string(module);
}

// Returns all of `file` if it is not inside `folder`.
inline std::string_view relative_to(std::string_view folder, std::string_view file) {
  bool is_inside = !folder.empty() && file.size() > folder.size() && file.starts_with(folder) &&
                   file[folder.size()] == '/';
  return is_inside ? file.substr(folder.size() + 1) : file;
}

inline bool is_shorter(std::string_view a, std::string_view b) { return a.size() < b.size(); }

// Returns "qualname (file:line)".
inline std::string call_span_name(std::string_view qualname, std::string_view file, int line) {
  // The file of a console script has no .py suffix. Prefix it with "./", or readers could not tell
  // the name from that of an ordinary span, such as "layer (block:1)".
  bool looks_like_file = file.find(".py") != file.npos || file.find_first_of("./<") == 0;
  std::string name(qualname);
  name.append(looks_like_file ? " (" : " (./").append(file);
  return name + ":" + std::to_string(line) + ")";
}

}  // namespace tickline
