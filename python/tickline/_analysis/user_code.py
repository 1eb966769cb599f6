"""Tells the user's own functions and spans from those of libraries, by their names."""

from __future__ import annotations

import re
import sys

import numpy as np

from tickline._analysis.diff.names import split_function_name
from tickline._analysis.names import operator_labels
from tickline._analysis.tree import Tree
from tickline._model.columns import Int32s, Mask
from tickline._model.kinds import Kind
from tickline._model.trace import Label, Timeline

# A trace gives a function's file as found from sys.path, which does not show whether it is
# installed. This matters only where libraries were traced too.
_LIBRARIES = sys.stdlib_module_names | {
    *("torch", "torchvision", "torchaudio", "triton", "functorch", "numpy", "pandas", "scipy"),
    *("transformers", "datasets", "accelerate", "peft", "tokenizers", "diffusers", "timm"),
    *("lightning", "pytorch_lightning", "lightning_fabric", "deepspeed", "vllm", "PIL", "tqdm"),
    *("sklearn", "sympy", "typing_extensions", "tickline"),
}
_INSTALLED = re.compile(r"(site|dist)-packages/|/lib/python3|^<frozen ")
_COMPREHENSION = re.compile(r"<(listcomp|dictcomp|setcomp|genexpr)>$")
_TORCH_ANNOTATIONS = re.compile(
    r"^(ProfilerStep#|enumerate\(Data|Optimizer\.|(gloo|nccl|xccl|mpi|ucc):|torch[.:]"
    r"|DistributedDataParallel\.|FullyShardedDataParallel\.|FSDP::|Torch-Compiled Region"
    r"|TorchDynamo |AOTDispatcher |Pregraph |CompiledFunction|## |\[pl\])|\(dynamo_timed\)$"
    r"|_data: .*compile_id="
)


def user_labels(timeline: Timeline) -> Mask:
    """An import counts as the user's too, so that its time is not charged to the importer."""
    candidates = timeline.labels_of(Kind.SPAN, Kind.SCOPE, Kind.TASK, Kind.CALL, Kind.IMPORT)
    traces_libraries = _traces_libraries(timeline)
    for index in np.flatnonzero(candidates).tolist():
        candidates[index] = _is_users(timeline.labels[index], traces_libraries)
    return candidates


def responsible_spans(timeline: Timeline, tree: Tree, is_users: Mask) -> Int32s:
    """For every span, the innermost user's span around it, or else its outermost operator."""
    found = tree.inside(is_users)
    if (found < 0).any():
        operator = tree.outermost(operator_labels(timeline))
        itself = np.arange(len(found), dtype=np.int32)
        found = np.where(found >= 0, found, np.where(operator >= 0, operator, itself))
    return found


def _traces_libraries(timeline: Timeline) -> bool:
    """If not, a function in the user's own `code.py` or `test/` is not taken for a library's."""
    return timeline.metadata.get("traced_calls") != "own"


def _is_users(label: Label, traces_libraries: bool) -> bool:
    if label.kind != Kind.CALL:
        return not _TORCH_ANNOTATIONS.search(label.name)
    function = split_function_name(label.name)
    if function is None or _COMPREHENSION.search(function.name):
        return False
    if not traces_libraries:
        return True
    top = function.file.partition("/")[0].removesuffix(".py")
    return top not in _LIBRARIES and not _INSTALLED.search(function.file)
