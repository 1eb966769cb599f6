"""Names spans in the words of the program's author, and not those of torch's internals."""

from __future__ import annotations

import re

from tickline._text.phrases import shown

_NAME_IN_SENTENCE = 64
_CPP_FUNCTION = re.compile(r"(?:void )?([\w:]*\w)[<(].*\)$")
_NODE = re.compile(r"(?:autograd::engine::evaluate_function: )?(?:Native)?(\w+?)Backward\d*")
_MODULE = re.compile(r"<module> \((.*):\d+\)")
_ANNOTATION = re.compile(r"^(aten::|Optimizer\.\w+#)")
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
    if name.endswith("::AccumulateGrad"):
        return "storing gradients"
    return "the DataLoader" if name.startswith("enumerate(Data") else _ANNOTATION.sub("", name)


def brief(name: str) -> str:
    """A name for a sentence. A C++ kernel loses its template and argument types."""
    if len(name := in_users_words(name)) > _NAME_IN_SENTENCE:
        kernel = _CPP_FUNCTION.match(name.replace("(anonymous namespace)::", ""))
        name = kernel[1] if kernel else name
    return shown(name, _NAME_IN_SENTENCE)
