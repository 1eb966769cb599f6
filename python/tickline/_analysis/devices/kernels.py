"""What a kernel's name says about it. Every rule on such names is in this file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum

import numpy as np

from tickline._analysis.names import labels_matching
from tickline._model.columns import Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Timeline

UNCLASSIFIED = "other"

# A name may fit several rows, as a convolution that runs as a matrix product does. The first row
# gives its class. Copies and memsets have the class "copy" whatever their names.
_ROWS = (
    # NCCL and RCCL, MSCCL, DeepEP, and the model servers' and torch's own all-reduce kernels.
    ("communication", r"^(void )?(nccl|rccl|msccl)|nccl(Dev)?Kernel|deep_ep::|dpsk::ep::"),
    ("communication", r"cross_device_reduce|(one_shot|two_shot|multimem)_all_(reduce|gather)"),
    # torch.compile and ATen put the names of other operators into those of their generic kernels.
    ("attention", r"^triton_tem_.*attention"),
    ("gemm", r"^triton_tem_"),
    ("norm", r"^triton_(red|per)_.*(_norm|softmax|rsqrt)"),
    ("elementwise", r"^triton_(poi|red|per|for|_\d)"),
    ("elementwise", r"^[^<]*(elementwise_\w*kernel|::reduce_kernel|multi_tensor_apply)"),
    # These prepare the inputs or gather the outputs of a kernel, and are named after it.
    ("elementwise", r"(?i)nchwToNhwc|nhwcToNchw|transpose_|SubTensorOp|scalePackedTensor"),
    ("elementwise", r"(?i)reshape_and_cache|kv_?cache<|_finalize_matmul|rotary|_rope|act_and_mul"),
    ("attention", r"(?i)flash_?(fwd|bwd|attn)|fmha|attention|attn|sdpa|mla_|^reduce_segments$"),
    ("attention", r"Batch(Prefill|Decode)With|MergeStates|^bwd_kernel_d[kq]"),
    ("norm", r"(?i)(batch|layer|group|instance|rms)_?norm|::bn_|soft_?max"),
    ("norm", r"GammaBeta|RowwiseMoments|ComputeGradInput"),
    ("convolution", r"(?i)conv(?!ert)|fprop|[dw]grad|scudnn|[hs]\d+cudnn|winograd|im2\w*col"),
    ("convolution", r"^igemm_|^fft2d_|cask_cudnn|^miopenSp3|xdlops_bwd_weight"),
    ("gemm", r"(?i)gemm|gemv|matmul|^Cijk_|^(Custom|Bias)_Cijk|nvjet|marlin|splitKreduce|wvSplitK"),
    ("gemm", r"(?i)fused_moe_kernel|fmoe_|ck_moe|^bmm_|dot_kernel|scaled_mm"),
    ("elementwise", r"(?i)CatArray|pool|dropout|index_?select|scatter|gather|embedding|quant"),
    ("elementwise", r"(?i)nll_loss|upsample|silu|gelu|cub::|rocprim::|topk|_routing_|moe_align"),
)
CLASSES = (*dict.fromkeys(name for name, _ in _ROWS), "copy", UNCLASSIFIED)


class Trait(Enum):
    """What else a name shows. A kernel may have several traits."""

    # cuBLAS, cuDNN, CUTLASS and hipBLASLt say what a product of 32-bit floats is computed in.
    TF32 = r"tf32|tensorop_s1688(gemm|fprop|dgrad|wgrad)|^Cijk_\w+?_S_MX_"
    FP32 = (
        r"^(?!.*(tf32|__half|bfloat16|fp16|_S_MX_))(Cijk_[A-Za-z]+_[A-Za-z]+_S_?B_"
        r"|.*([sc]gemm|scudnn|_engine\w*<float|f32f32_f32f32_f32))"
    )
    NO_TENSOR_CORES = r"simt|ffma|gemv"
    # It uses tensor cores, but has to load its matrices one or two numbers at a time.
    MISALIGNED = r"tensorop.*_align[12](?!\d)"
    CHANGES_LAYOUT = r"nchwToNhwc|nhwcToNchw|^batched_transpose_|^transpose_[NCHW]{4}2[NCHW]{4}"
    # One of the kernels that torch runs for a single operator, and that a compiler would fuse.
    FUSIBLE = r"^[^<]*at::native::[^<]*(elementwise_kernel|reduce_kernel|CatArrayBatchedCopy)"
    SOFTMAX = r"SoftMaxForward(?!.*LogSoftMax)|softmax_warp_forward<[^>]*?\d, false"
    SOFTMAX_BACKWARD = r"SoftMaxBackward(?!.*LogSoftMax)|softmax_warp_backward<[^>]*?\d, false"
    MANY_TENSORS = r"multi_tensor_apply|^triton_for_"
    SENDS = r"Kernel_SendRecv"


def of_class(timeline: Timeline, *classes: str) -> Mask:
    """The labels of the device tasks of these classes."""
    found = timeline.labels.derived(of_class, lambda: _classify(timeline))
    return np.logical_or.reduce([found[name] for name in classes])  # type: ignore[no-any-return]


def communication_kernels(timeline: Timeline) -> Mask:
    """Every command asks for these, and need not wait for the other rows to be compiled."""
    return _matching(timeline, (pattern for name, pattern in _ROWS if name == "communication"))


def compute_kernels(timeline: Timeline) -> Mask:
    return timeline.labels_of(Kind.KERNEL) & ~communication_kernels(timeline)


def with_trait(timeline: Timeline, *traits: Trait) -> Mask:
    """The labels of the kernels that have any of these traits."""
    return _matching(timeline, (trait.value for trait in traits))


def _matching(timeline: Timeline, patterns: Iterable[str]) -> Mask:
    found = np.zeros(len(timeline.labels), bool)
    for pattern in patterns if timeline.labels_of(Kind.KERNEL).any() else ():
        found |= labels_matching(timeline, re.compile(pattern), Kind.KERNEL)
    return found


def _classify(timeline: Timeline) -> dict[str, Mask]:
    found = {name: np.zeros(len(timeline.labels), bool) for name in CLASSES}
    left = timeline.labels_of(Kind.KERNEL)
    for name, pattern in _ROWS:
        fits = left & _matching(timeline, [pattern])
        found[name] |= fits
        left &= ~fits
    return found | {"copy": timeline.labels_of(Kind.DEVICE_COPY, Kind.MEMSET), UNCLASSIFIED: left}
