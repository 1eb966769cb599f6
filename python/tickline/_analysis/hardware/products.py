"""The work of matrix products."""

import math
from functools import partial

from tickline._analysis.hardware.work import Formula, Work
from tickline._analysis.tensors import INT32, Inputs, Tensor, require

# The sizes of the floating-point types, by their numbers in torch's ScalarType.
_SCALAR_TYPE_SIZES = {5: 2, 6: 4, 7: 8, 15: 2, 23: 1, 24: 1, 25: 1, 26: 1}


def _operands(inputs: Inputs, at: int, ranks: tuple[int, int]) -> tuple[Tensor, Tensor, int]:
    """The two factors, and the number of elements in their product."""
    left, right = inputs.tensor(at, ranks[0]), inputs.tensor(at + 1, ranks[1])
    inner, columns = right.shape[-2:] if ranks[1] > 1 else (right.shape[0], 1)
    require(left.shape[-1] == inner and left.shape[:-2] == right.shape[:-2])
    return left, right, math.prod(left.shape[:-1]) * columns


def _work(left: Tensor, right: Tensor, outputs: int, output_size: int) -> Work:
    # Factors of two types are still to be cast, so they do not say what was multiplied.
    require(left.type == right.type)
    moved = left.bytes + right.bytes + outputs * output_size
    return Work(2 * outputs * left.shape[-1], moved, left.type.name)


def _output_size(inputs: Inputs, at: int, usual: int) -> int:
    """Of an operator that may be given an `out_dtype` at this place."""
    given = inputs.value_or_none(at)
    return _SCALAR_TYPE_SIZES.get(given, usual) if type(given) is int else usual


def _product(inputs: Inputs, ranks: tuple[int, int]) -> Work:
    left, right, outputs = _operands(inputs, 0, ranks)
    return _work(left, right, outputs, _output_size(inputs, 2, left.type.size))


def _with_bias(inputs: Inputs, ranks: tuple[int, int], sums_batches: bool = False) -> Work:
    bias = inputs.tensor(0)
    left, right, outputs = _operands(inputs, 1, ranks)
    flops = _work(left, right, outputs, 0).flops
    if sums_batches:
        outputs = left.shape[-2] * right.shape[-1]
    # Where there is an `out_dtype`, it comes before beta and alpha.
    has_type = len(inputs) > 5 and type(inputs.value_or_none(5)) in (int, float)
    size = _output_size(inputs, 3, left.type.size) if has_type else left.type.size
    moved = left.bytes + right.bytes + outputs * size
    if inputs.value_or_none(4 if has_type else 3) == 0:
        # With a beta of 0 the bias is never read.
        return Work(flops, moved, left.type.name)
    return Work(flops + outputs, moved + bias.bytes, left.type.name)


def _integer_product(inputs: Inputs) -> Work:
    return _work(*_operands(inputs, 0, (2, 2)), INT32.size)


def _scaled_product(inputs: Inputs, type_at: int) -> Work:
    left, right, outputs = _operands(inputs, 0, (2, 2))
    inputs.value(type_at)  # without the values, the output's type is unknown
    return _work(left, right, outputs, _output_size(inputs, type_at, left.type.size))


def _scaled_mm(inputs: Inputs) -> Work:
    """The scales come before `out_dtype` in some versions of torch, and after it in others."""
    return _scaled_product(inputs, 6 if inputs.is_tensor(3) else 3)


def _scaled_mm_v2(inputs: Inputs) -> Work:
    """Its `contraction_dim` could name other dimensions than those of a plain product."""
    require(inputs.value(10) in (None, [], [1, 0], [1, -2], [-1, 0], [-1, -2]))
    return _scaled_product(inputs, 9)


_WITH_BIAS: dict[str, Formula] = {
    "addmm": partial(_with_bias, ranks=(2, 2)),
    "addmv": partial(_with_bias, ranks=(2, 1)),
    "baddbmm": partial(_with_bias, ranks=(3, 3)),
    "addbmm": partial(_with_bias, ranks=(3, 3), sums_batches=True),
}
PRODUCTS: dict[str, Formula] = {
    "mm": partial(_product, ranks=(2, 2)),
    "bmm": partial(_product, ranks=(3, 3)),
    "mv": partial(_product, ranks=(2, 1)),
    "dot": partial(_product, ranks=(1, 1)),
    "_int_mm": _integer_product,
    "_scaled_mm": _scaled_mm,
    "_scaled_mm_v2": _scaled_mm_v2,
    "_addmm_activation": _WITH_BIAS["addmm"],
    **_WITH_BIAS,
    **{f"{name}_": formula for name, formula in _WITH_BIAS.items()},
}
