// Describes a collective to the profiler as torch's NCCL backend does, which needs no GPU.
#include <ATen/record_function.h>

#include <torch/csrc/distributed/c10d/ParamCommsUtils.hpp>

extern "C" void all_reduce() {
  std::vector<int64_t> no_splits;
  auto group = std::make_tuple(std::string("0"), std::string("default_pg"));
  auto info = std::make_shared<torch::ParamCommsDebugInfo>(group, 1, "allreduce", 6, 6, at::kFloat,
                                                           no_splits, no_splits, 0, 1, 4);
  c10::DebugInfoGuard described(c10::DebugInfoKind::PARAM_COMMS_INFO, info);
  RECORD_FUNCTION(at::kParamCommsCallName, std::vector<c10::IValue>{});
  at::RecordFunction launch(at::RecordScope::USER_SCOPE);
  if (!launch.isActive()) return;
  launch._setAsync();
  launch.before("nccl:all_reduce", c10::ArrayRef<const c10::IValue>());
}
