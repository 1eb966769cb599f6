// libcupti, loaded at run time.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "cuda/abi.h"

namespace tickline::cuda {

// Its text is the reason, for the user.
struct Unavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Cupti {
  // Throws Unavailable. The library is never unloaded, since it keeps threads and our callbacks.
  static Cupti load(const std::string& path);

  // Throws Unavailable unless `result`, which `function` returned, is success.
  void require(abi::Result result, std::string_view function) const;

  // As the program wrote it; empty if the id is unknown.
  std::string_view call_name(uint32_t domain, uint32_t id) const;

  // Calls visit(record) for each. False if CUPTI could not read the buffer to its end.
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

// The path of a library in this process whose file's name starts with `prefix`, or "".
std::string loaded_library(std::string_view prefix);

}  // namespace tickline::cuda
