#include "cuda/cupti.h"

#include <dlfcn.h>
#include <link.h>

#include "cuda/call_filter.h"
#include "cuda/driver.h"

namespace tickline::cuda {

Cupti Cupti::load(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) throw Unavailable(std::string("libcupti cannot be loaded: ") + dlerror());
  Cupti cupti{path};
#define FIND(name, ...) cupti.name = reinterpret_cast<decltype(name)>(dlsym(library, #name));
#define NEED(name, ...) \
  FIND(name)            \
  if (!cupti.name) throw Unavailable(path + " lacks " #name "; tickline needs CUDA 12 or 13");
  TICKLINE_CUPTI_FUNCTIONS(NEED)
  TICKLINE_CUPTI_OPTIONAL_FUNCTIONS(FIND)
#undef NEED
#undef FIND
  // Without a driver, any call into the CUPTI of CUDA 13.2 recurses until the stack overflows.
  if (!driver::version()) {
    throw Unavailable("there is no NVIDIA driver (cuptiGetVersion in " + path + " needs one)");
  }
  cupti.require(cupti.cuptiGetVersion(&cupti.version), "cuptiGetVersion");
  if (!abi::is_known_version(cupti.version)) {
    throw Unavailable(path + " has the unknown CUPTI version " + std::to_string(cupti.version) +
                      "; tickline reads the records of CUDA 12 and 13");
  }
  return cupti;
}

void Cupti::require(abi::Result result, std::string_view function) const {
  if (result == abi::kSuccess) return;
  if (result == abi::kOtherSubscriber) {
    throw Unavailable(
        "another subscriber holds CUPTI, such as Nsight, or torch.profiler once it has run in this "
        "process");
  }
  const char* name = nullptr;
  bool named = cuptiGetResultString(result, &name) == abi::kSuccess && name;
  throw Unavailable(std::string(function) + " in " + path + " returned " +
                    (named ? name : "error " + std::to_string(result)));
}

std::string_view Cupti::call_name(uint32_t domain, uint32_t id) const {
  const char* name = nullptr;
  bool is_known = cuptiGetCallbackName(domain, id, &name) == abi::kSuccess && name;
  return is_known ? calls::without_suffixes(name) : "";
}

std::string loaded_library(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    std::string found;
  } search{prefix};
  auto visit = [](dl_phdr_info* library, size_t, void* data) -> int {
    auto& search = *static_cast<Search*>(data);
    std::string_view path = library->dlpi_name ? library->dlpi_name : "";
    if (path.substr(path.rfind('/') + 1).starts_with(search.prefix)) search.found = path;
    return !search.found.empty();
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

}  // namespace tickline::cuda
