"""Names spans in the words of the program's author, and not those of torch's internals."""

from __future__ import annotations

import re

from tickline._analysis.run import Run
from tickline._text.phrases import shown

_NAME_IN_SENTENCE = 64
_CPP_FUNCTION = re.compile(r"(?:void )?([\w:]*\w)[<(].*\)$")
_NODE = re.compile(r"(?:autograd::engine::evaluate_function: )?(?:Native)?(\w+?)Backward\d*")
_MODULE = re.compile(r"<module> \((.*):\d+\)")
_FOLDERS = re.compile(r"^\S*/(?=[^/]+\.py\(\d+\): )")  # as torch.profiler names a function
_ANNOTATION = re.compile(r"^(aten::|nn\.Module: |Optimizer\.\w+#)")
# The operators that a layer turns into, and whose names its backward node has.
_WRITTEN_AS = {
    "addmm": "linear",
    "mm": "matmul",
    "bmm": "matmul",
    "scaled_dot_product_flash_attention_for_cpu": "attention",
    "scaled_dot_product_flash_attention": "attention",
    "scaled_dot_product_efficient_attention": "attention",
}


def in_users_words(name: str) -> str:
    if node := _NODE.fullmatch(name):
        operator = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", node[1]).lower()
        return f"backward of {_WRITTEN_AS.get(operator, operator)}"
    if module := _MODULE.fullmatch(name):
        return f"the top level of {module[1]}"
    if name == "aten::to":
        return "Tensor.to"
    if name.endswith("::AccumulateGrad"):
        return "storing gradients"
    return "the DataLoader" if name.startswith("enumerate(Data") else _ANNOTATION.sub("", name)


def brief(name: str) -> str:
    """A name for a sentence. A C++ kernel loses its types, and a long path its folders."""
    if len(name := in_users_words(name)) > _NAME_IN_SENTENCE:
        kernel = _CPP_FUNCTION.match(name.replace("(anonymous namespace)::", ""))
        name = kernel[1] if kernel else _FOLDERS.sub("", name)
    return shown(name, _NAME_IN_SENTENCE)


def device_time_name(run: Run) -> str:
    return "the device time" + (f" in {run.steady_name}" if run.phase else "")
