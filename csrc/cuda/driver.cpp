#include "cuda/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <vector>

#include "cuda/abi.h"

namespace tickline::cuda::driver {
namespace {

struct Driver {
  TICKLINE_DRIVER_FUNCTIONS(TICKLINE_FUNCTION_POINTER)
};

// This takes no lock, because a fork could leave one held. Threads that race build identical
// tables.
const Driver* find(int flags = RTLD_NOLOAD) {
  static constinit std::atomic<const Driver*> found{nullptr};
  if (const Driver* known = found) return known;
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | flags);
  if (!library) return nullptr;
  Driver driver;
#define NEED(name, ...)                                                         \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, #name)); \
  if (!driver.name) return nullptr;
  TICKLINE_DRIVER_FUNCTIONS(NEED)
#undef NEED
  const Driver* table = new Driver(driver);
  found = table;
  return table;
}

std::vector<int> devices_in_use(const Driver& driver) {
  std::vector<int> devices;
  int count = 0;
  if (driver.cuDeviceGetCount(&count) != abi::kSuccess) return devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0, active = 0;
    unsigned flags;
    if (driver.cuDeviceGet(&device, ordinal) != abi::kSuccess) continue;
    if (driver.cuDevicePrimaryCtxGetState(device, &flags, &active) == abi::kSuccess && active) {
      devices.push_back(device);
    }
  }
  return devices;
}

abi::Handle current_context(const Driver& driver) {
  abi::Handle context = nullptr;
  return driver.cuCtxGetCurrent(&context) == abi::kSuccess ? context : nullptr;
}

}  // namespace

int version() {
  const Driver* driver = find(0);
  int number = 0;
  return driver && driver->cuDriverGetVersion(&number) == abi::kSuccess ? number : 0;
}

bool is_loaded() { return find(); }

bool is_initialised() {
  const Driver* driver = find();
  abi::Handle context;
  return driver && driver->cuCtxGetCurrent(&context) == abi::kSuccess;
}

bool has_context() {
  const Driver* driver = find();
  return driver && (current_context(*driver) || !devices_in_use(*driver).empty());
}

void synchronise() {
  const Driver* driver = find();
  if (!driver) return;
  if (current_context(*driver)) driver->cuCtxSynchronize();
  for (int device : devices_in_use(*driver)) {
    abi::Handle context;
    if (driver->cuDevicePrimaryCtxRetain(&context, device) != abi::kSuccess) continue;
    if (driver->cuCtxPushCurrent_v2(context) == abi::kSuccess) {
      driver->cuCtxSynchronize();
      driver->cuCtxPopCurrent_v2(&context);
    }
    driver->cuDevicePrimaryCtxRelease_v2(device);
  }
}

}  // namespace tickline::cuda::driver
