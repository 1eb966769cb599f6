// Exports the enums and constants of which the Python code keeps its own copies, so that
// tests/bindings/test_shared_values.py can compare the two.
#include <pybind11/pybind11.h>

#include "bindings/recorder/request.h"
#include "capture/decoder.h"
#include "core/record.h"
#include "core/record_ids.h"
#include "cuda/abi.h"
#include "keep/slow_keeper.h"
#include "kernels/event_columns.h"
#include "torch/bridge_options.h"

namespace tickline::bindings {
namespace {

namespace py = pybind11;

// These switches have no default case, so the compiler reports an enumerator that is left out.
#define ENUMERATOR(name)      \
  case decltype(value)::name: \
    return #name

const char* enumerator_name(Kind value) {
  switch (value) {
    ENUMERATOR(kSpan);
    ENUMERATOR(kScope);
    ENUMERATOR(kOperator);
    ENUMERATOR(kCall);
    ENUMERATOR(kGc);
    ENUMERATOR(kTask);
    ENUMERATOR(kHostCopy);
    ENUMERATOR(kRuntime);
    ENUMERATOR(kDriver);
    ENUMERATOR(kImport);
    ENUMERATOR(kRequest);
    ENUMERATOR(kClientCall);
    ENUMERATOR(kKernel);
    ENUMERATOR(kDeviceCopy);
    ENUMERATOR(kMemset);
    ENUMERATOR(kOverlay);
    ENUMERATOR(kTurn);
    ENUMERATOR(kAwait);
    ENUMERATOR(kInstant);
    ENUMERATOR(kCounter);
    ENUMERATOR(kEnqueue);
    ENUMERATOR(kStep);
    ENUMERATOR(kAllocation);
    ENUMERATOR(kWait);
    ENUMERATOR(kCoroutine);
    ENUMERATOR(kOwnFile);
    ENUMERATOR(kStack);
    ENUMERATOR(kFrame);
    ENUMERATOR(kCode);
    ENUMERATOR(kArguments);
  }
  return nullptr;
}

const char* enumerator_name(Extra value) {
  switch (value) {
    ENUMERATOR(kArgs);
    ENUMERATOR(kCorrelation);
    ENUMERATOR(kBytes);
    ENUMERATOR(kQueue);
    ENUMERATOR(kThreadTime);
    ENUMERATOR(kValue);
    ENUMERATOR(kClipped);
    ENUMERATOR(kAsync);
    ENUMERATOR(kDevice);
    ENUMERATOR(kSequence);
    ENUMERATOR(kExternalId);
    ENUMERATOR(kAddress);
    ENUMERATOR(kTotalAllocated);
    ENUMERATOR(kEventIndex);
    ENUMERATOR(kResumed);
    ENUMERATOR(kCount);
  }
  return nullptr;
}

const char* enumerator_name(bridge::Option value) {
  switch (value) {
    ENUMERATOR(kOn);
    ENUMERATOR(kShapes);
    ENUMERATOR(kMemory);
    ENUMERATOR(kFlops);
    ENUMERATOR(kOverloads);
    ENUMERATOR(kGraph);
  }
  return nullptr;
}

const char* enumerator_name(ThreadState value) {
  switch (value) {
    ENUMERATOR(kRunning);
    ENUMERATOR(kGil);
    ENUMERATOR(kCore);
    ENUMERATOR(kLock);
    ENUMERATOR(kSocket);
    ENUMERATOR(kFile);
    ENUMERATOR(kChild);
    ENUMERATOR(kSleep);
    ENUMERATOR(kOther);
    ENUMERATOR(kGone);
  }
  return nullptr;
}

#undef ENUMERATOR

template <class Enum>
py::dict enumerators() {
  py::dict values;
  for (unsigned value = 0; value <= UINT8_MAX; ++value) {
    if (const char* name = enumerator_name(static_cast<Enum>(value))) values[name] = value;
  }
  return values;
}

py::dict shared_enums() {
  py::dict enums;
  enums["Kind"] = enumerators<Kind>();
  enums["Extra"] = enumerators<Extra>();
  enums["Option"] = enumerators<bridge::Option>();
  enums["ThreadState"] = enumerators<ThreadState>();
  return enums;
}

py::dict shared_constants() {
  py::list sync_kinds;
  for (const char* kind : cuda::abi::kSyncKinds) sync_kinds.append(kind);
  py::dict constants;
  constants["kCaptureSuffix"] = kCaptureSuffix;
  constants["kEnqueueCategory"] = kEnqueueCategory;
  constants["kLastTurn"] = kLastTurn;
  constants["kPlaceholderText"] = kPlaceholderText;
  constants["kRecordIdKey"] = record_ids::kRecordIdKey;
  constants["kSamplesSuffix"] = kSamplesSuffix;
  constants["kSequenceBits"] = kSequenceBits;
  constants["kSyncKinds"] = sync_kinds;
  constants["kTallySuffix"] = slow_keeper::kTallySuffix;
  constants["kThreadTurn"] = kThreadTurn;
  constants["kUnfinishedRequest"] = kUnfinishedRequest;
  return constants;
}

}  // namespace

void bind_shared_values(py::module_& module) {
  module.def("_shared_enums", shared_enums);
  module.def("_shared_constants", shared_constants);
}

}  // namespace tickline::bindings
