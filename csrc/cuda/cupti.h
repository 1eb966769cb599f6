// Loads libcupti at run time, and holds pointers to its functions.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "cuda/abi.h"

namespace tickline::cuda {

// CUDA cannot be recorded. The message gives the reason, and is shown to the user.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Cupti {
  // Throws Unavailable on failure. The library is never unloaded, because it has its own threads
  // and keeps our callbacks.
  static Cupti load(const std::string& path);

  // Throws Unavailable unless `result`, which `function` returned, is success.
  void require(abi::Result result, std::string_view function) const;

  // Returns the call's name without suffixes, or an empty name if the id is unknown.
  std::string_view call_name(uint32_t domain, uint32_t id) const;

  // Calls visit(record) for each record. Returns false if CUPTI could not read the whole buffer.
  template <class Visit>
  bool for_each_record(uint8_t* buffer, size_t bytes, Visit visit) const {
    void* record = nullptr;
    abi::Result result = abi::kNoMoreRecords;
    while (bytes &&
           (result = cuptiActivityGetNextRecord(buffer, bytes, &record)) == abi::kSuccess) {
      visit(record);
    }
    return result == abi::kNoMoreRecords;
  }

  std::string path;
  uint32_t version = 0;
  TICKLINE_CUPTI_FUNCTIONS(TICKLINE_FUNCTION_POINTER)
  TICKLINE_CUPTI_OPTIONAL_FUNCTIONS(TICKLINE_FUNCTION_POINTER)
};

// Returns the path of a loaded library whose file name starts with `prefix`, or "" if there is
// none.
std::string loaded_library(std::string_view prefix);

}  // namespace tickline::cuda
