"""The work of convolutions, counted as the direct algorithm does them."""

import math

from tickline._analysis.hardware.work import Formula, Work
from tickline._analysis.tensors import Inputs, Tensor, require, whole_numbers


def _forward(inputs: Inputs) -> Work:
    image, weight, output, flops = _convolved(inputs, 0, 3)
    moved = image.bytes + weight.bytes + math.prod(output) * image.type.size
    return Work(flops, moved, image.type.name)


def _backward(inputs: Inputs) -> Work:
    gradient = inputs.tensor(0)
    image, weight, output, flops = _convolved(inputs, 1, 4)
    wanted = inputs.value(10)
    require(gradient.shape == output and isinstance(wanted, list) and len(wanted) == 3)
    require(all(flag in (True, False) for flag in wanted))
    of_image, of_weight, of_bias = map(bool, wanted)
    # The image's gradient is made from the weight, and the weight's from the image.
    read = gradient.bytes + of_image * weight.bytes + of_weight * image.bytes
    written = of_image * image.elements + of_weight * weight.elements + of_bias * output[1]
    return Work((of_image + of_weight) * flops, read + written * image.type.size, image.type.name)


def _convolved(
    inputs: Inputs, image_at: int, stride_at: int
) -> tuple[Tensor, Tensor, tuple[int, ...], int]:
    """The image, the weight, the output's shape, and the FLOPs of the forward pass."""
    image = inputs.tensor(image_at, 3, 4, 5)
    weight = inputs.tensor(image_at + 1, len(image.shape))
    batch, channels, *sizes = image.shape
    stride, padding, dilation, extra = (
        _per_dimension(inputs, stride_at + offset, len(sizes)) for offset in (0, 1, 2, 4)
    )
    is_transposed, groups = inputs.flag(stride_at + 3), inputs.value(stride_at + 5)
    require(type(groups) is int and groups > 0 and all(stride) and image.type == weight.type)
    reach = [gap * (taps - 1) + 1 for gap, taps in zip(dilation, weight.shape[2:], strict=True)]
    axes = zip(sizes, stride, padding, reach, extra, strict=True)
    if is_transposed:
        require(channels == weight.shape[0])
        lengths = [(size - 1) * step - 2 * pad + span + add for size, step, pad, span, add in axes]
        output = batch, weight.shape[1] * groups, *lengths
    else:
        require(channels == weight.shape[1] * groups)
        lengths = [(size + 2 * pad - span) // step + 1 for size, step, pad, span, _ in axes]
        output = batch, weight.shape[0], *lengths
    require(min(lengths) > 0)
    positions = image.elements if is_transposed else math.prod(output)
    return image, weight, output, 2 * positions * math.prod(weight.shape[1:])


def _per_dimension(inputs: Inputs, at: int, dimensions: int) -> tuple[int, ...]:
    """torch lets one number stand for every dimension."""
    numbers = whole_numbers(inputs.value(at))
    require(len(numbers) in (1, dimensions))
    return numbers * dimensions if len(numbers) == 1 else numbers


CONVOLUTIONS: dict[str, Formula] = {
    "convolution": _forward,
    "_convolution": _forward,
    "convolution_backward": _backward,
}
