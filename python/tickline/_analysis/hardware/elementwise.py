"""The work of elementwise operators: one FLOP for each element of the output."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from tickline._analysis.hardware.work import Formula, Work
from tickline._analysis.tensors import BOOL, FP32, DataType, Inputs, Tensor, require


class _Elementwise(NamedTuple):
    operands: int  # the leading inputs that it reads; an `out=` tensor comes after them
    result: Literal["promoted", "floating", "bool", "first"] = "promoted"
    optional: int = 0  # how many of the operands, from the last, may be None

    def work(self, inputs: Inputs) -> Work:
        require(len(inputs) >= self.operands)
        # A nested or symbolic tensor is recorded like None, and is not a scalar.
        require(not any(map(inputs.is_blank, range(self.operands - self.optional))))
        places = range(self.operands)
        tensors = [inputs.tensor(at) for at in places if inputs.is_tensor(at)]
        require(tensors)
        elements = _broadcast_elements(tensors)
        if self.result == "first":
            result = tensors[0].type
        elif self.result == "bool":
            result = BOOL
        else:
            has_float = any(type(inputs.value_or_none(at)) is float for at in places)
            result = _promoted(tensors, has_float or self.result == "floating")
        # Beside larger tensors, one without dimensions is usually a wrapped Python number.
        read = [tensor for tensor in tensors if tensor.shape] or tensors
        return Work(elements, sum(tensor.bytes for tensor in read) + elements * result.size)


def _broadcast_elements(tensors: Sequence[Tensor]) -> int:
    axes = zip_longest(*(tensor.shape[::-1] for tensor in tensors), fillvalue=1)
    sizes = [set(axis) - {1} or {1} for axis in axes]
    require(all(len(size) == 1 for size in sizes))
    return math.prod(map(min, sizes))


def _promoted(tensors: Sequence[Tensor], is_floating: bool) -> DataType:
    """torch's rule, in which a tensor without dimensions counts only for its category."""
    types = {tensor.type for tensor in tensors if tensor.shape} or {x.type for x in tensors}
    widest = max(types, key=lambda kind: (kind.category, kind.size))
    highest = max((tensor.type for tensor in tensors), key=lambda kind: kind.category)
    if widest.category < FP32.category and (is_floating or highest.category == FP32.category):
        return FP32
    if highest.category > widest.category:
        return highest
    # Of two types of one size, such as fp16 and bf16, neither holds the other.
    rivals = [kind for kind in types if kind[1:] == widest[1:]]
    return widest._replace(size=2 * widest.size) if len(rivals) > 1 else widest


def _copy(inputs: Inputs) -> Work:
    target, source = inputs.tensor(0), inputs.tensor(1)
    require(_broadcast_elements([target, source]) == target.elements)
    return Work(0, target.bytes + source.bytes)


def _fill(inputs: Inputs) -> Work:
    return Work(0, inputs.tensor(0).bytes)


def _dropout(inputs: Inputs) -> Work:
    """It also writes a mask, of a byte for each element."""
    work = _Elementwise(1).work(inputs)
    return work._replace(bytes=work.bytes + work.flops)


_NAMES = {
    _Elementwise(1): (
        "abs neg sign sgn ceil floor round trunc square relu relu6 leaky_relu elu celu selu gelu "
        "silu mish softplus hardtanh hardsigmoid hardswish threshold nan_to_num bitwise_not"
    ),
    _Elementwise(1, "floating"): (
        "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid tanh sin cos tan erf"
    ),
    _Elementwise(1, "bool"): "isnan logical_not",
    _Elementwise(2): (
        "add sub rsub mul pow remainder fmod floor_divide maximum minimum clamp_min clamp_max "
        "bitwise_and bitwise_or bitwise_xor threshold_backward gelu_backward silu_backward "
        "mish_backward sigmoid_backward tanh_backward leaky_relu_backward softplus_backward "
        "hardtanh_backward hardsigmoid_backward hardswish_backward native_dropout_backward"
    ),
    _Elementwise(2, "floating"): "div atan2",
    _Elementwise(2, "bool"): "eq ne lt le gt ge logical_and logical_or logical_xor",
    _Elementwise(3): "addcmul addcdiv lerp where",
    _Elementwise(3, optional=2): "clamp",
    _Elementwise(3, "first"): "masked_fill",
}
ELEMENTWISE: dict[str, Formula] = {
    **{name: kind.work for kind, names in _NAMES.items() for name in names.split()},
    # An operator that works in place keeps the type of its first input.
    **{
        f"{name}_": kind._replace(result="first").work
        for kind, names in _NAMES.items()
        for name in names.split()
    },
    "native_dropout": _dropout,
    "copy_": _copy,
    "fill_": _fill,
    "zero_": _fill,
}
