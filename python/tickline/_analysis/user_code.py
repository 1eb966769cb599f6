"""Tells the user's own functions and spans from those of libraries."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

import numpy as np

from tickline._analysis.diff.names import split_function_name
from tickline._analysis.steps.batches import batch_labels
from tickline._model.columns import Mask
from tickline._model.kinds import Kind
from tickline._model.metadata import own_files_in
from tickline._model.trace import Label, Timeline

# Our recordings list the user's files. Other tools' traces give a function's file as found from
# sys.path, which does not show whether it is installed, so there it is inferred from this list.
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
    files = own_files_in(timeline.metadata)
    traces_only_own = timeline.metadata.get("traced_calls") == "own"

    def is_own_file(file: str) -> bool:
        if files is not None:
            return file in files or file.removeprefix("./") in files
        top = file.partition("/")[0].removesuffix(".py")
        return traces_only_own or (top not in _LIBRARIES and not _INSTALLED.search(file))

    def find() -> Mask:
        wanted = timeline.labels_of(Kind.SPAN, Kind.SCOPE, Kind.TASK, Kind.CALL, Kind.IMPORT)
        for index in np.flatnonzero(wanted).tolist():
            wanted[index] = _is_users(timeline.labels[index], is_own_file)
        return wanted & ~batch_labels(timeline)

    return timeline.labels.derived((user_labels, files, traces_only_own), find).copy()


def _is_users(label: Label, is_own_file: Callable[[str], bool]) -> bool:
    if label.kind != Kind.CALL:
        return not _TORCH_ANNOTATIONS.search(label.name)
    function = split_function_name(label.name)
    return bool(
        function and not _COMPREHENSION.search(function.name) and is_own_file(function.file)
    )
