"""The FLOPs that torch.profiler would count, worked out from the shapes that it recorded.

Its own `with_flops` reads symbolic sizes as numbers, which breaks a dynamic export or compilation.
The bridge can keep those from it. The fallback cannot, so it leaves that option off.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

# Where each product's first factor is among its inputs.
_FIRST_FACTOR = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::baddbmm": 1}


def flops_of(name: str, event: Any) -> int:
    """0 for an operator that torch does not count, and for one whose sizes are unknown."""
    if name in ("aten::add", "aten::mul"):
        # A symbolic tensor has neither a shape nor a type, unlike a tensor of no dimensions.
        is_tensor = any(kind not in ("", "Scalar") for kind in event.dtypes()[:1])
        return math.prod(event.shapes()[0]) if is_tensor else 0
    if (at := _FIRST_FACTOR.get(name)) is not None:
        factors = event.shapes()[at : at + 2]
        return 2 * math.prod(factors[0]) * factors[1][-1] if factors and all(factors) else 0
    if name == "aten::conv2d":
        return _convolution(event.shapes()[:2], event.concrete_inputs()[3:7])
    return 0


def _convolution(shapes: Sequence[Sequence[int]], options: Sequence[Any]) -> int:
    match shapes, options:
        case (
            [[batch, channels, *image], [filters, _, *kernel]],
            [[_, _] as strides, [_, _] as paddings, [_, _] as dilations, int(groups)],
        ) if len(image) == len(kernel) == 2 and groups and all(strides):
            axes = zip(image, kernel, strides, paddings, dilations, strict=True)
            positions = math.prod(
                (size + 2 * padding - dilation * (width - 1) - 1) // stride + 1
                for size, width, stride, padding, dilation in axes
            )
            return int(2 * batch * positions * math.prod(kernel) * channels * filters // groups)
    return 0
