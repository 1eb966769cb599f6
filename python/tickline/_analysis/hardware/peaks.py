"""The peak rates of common GPUs, and the `--peak` option that replaces them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tickline._model.errors import ArgumentError
from tickline._model.metadata import integer_in, object_in

PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8")
_LEAST_RATE, _MOST_RATE = 1e-9, 1e12


class Peak(NamedTuple):
    name: str
    gb_per_s: float | None
    tflops: Mapping[str, float]  # of dense matrix products, by precision


class Gpu(NamedTuple):
    peak: Peak
    pattern: str  # of the name that the driver gives it
    # A partition of a GPU, or a variant of it, has the name but not these.
    processors: int
    memory_gb: tuple[int, int]
    source: str


def _rates(*tflops: float | None) -> dict[str, float]:
    return {name: rate for name, rate in zip(PRECISIONS, tflops, strict=True) if rate}


# Where a datasheet gives only the rate with sparsity, the dense rate is half of it.
_A100 = _rates(19.5, 19.5, 156, 312, 312, None, 624)
_HOPPER_SXM = _rates(67, 67, 494.5, 989.5, 989.5, 1979, 1979)
_V100_SHEET = "NVIDIA V100 Tensor Core GPU datasheet"
_A100_SHEET = "NVIDIA A100 Tensor Core GPU datasheet"
_H100_SHEET = "NVIDIA H100 Tensor Core GPU datasheet"
GPUS = (
    Gpu(
        Peak("V100-PCIe", 900, _rates(7, 14, None, 112, None, None, None)),
        *("V100-PCIE", 80, (15, 36), _V100_SHEET),
    ),
    Gpu(
        Peak("V100-SXM2", 900, _rates(7.8, 15.7, None, 125, None, None, None)),
        *("V100-SXM2", 80, (15, 36), _V100_SHEET),
    ),
    Gpu(
        Peak("T4", 320, _rates(None, 8.1, None, 65, None, None, 130)),
        *(r"\bT4\b", 40, (14, 18), "NVIDIA T4 Tensor Core GPU product page"),
    ),
    Gpu(
        Peak("A10", 600, _rates(None, 31.2, 62.5, 125, 125, None, 250)),
        *(r"\bA10$", 72, (22, 27), "NVIDIA A10 Tensor Core GPU datasheet"),
    ),
    Gpu(Peak("A100-40GB", 1555, _A100), r"\bA100\b", 108, (38, 45), _A100_SHEET),
    Gpu(Peak("A100-80GB-PCIe", 1935, _A100), r"\bA100\b.*PCIe", 108, (78, 90), _A100_SHEET),
    Gpu(Peak("A100-80GB-SXM", 2039, _A100), r"\bA100-SXM", 108, (78, 90), _A100_SHEET),
    Gpu(
        Peak("L4", 300, _rates(None, 30.3, 60, 121, 121, 242.5, 242.5)),
        *(r"\bL4\b", 58, (22, 27), "NVIDIA L4 Tensor Core GPU datasheet"),
    ),
    Gpu(
        Peak("L40S", 864, _rates(None, 91.6, 183, 362, 362, 733, 733)),
        *(r"\bL40S\b", 142, (44, 53), "NVIDIA L40S datasheet"),
    ),
    Gpu(
        Peak("H100-PCIe", 2000, _rates(51, 51, 378, 756.5, 756.5, 1513, 1513)),
        *(r"\bH100 PCIe", 114, (78, 90), _H100_SHEET),
    ),
    Gpu(Peak("H100-SXM", 3350, _HOPPER_SXM), r"\bH100\b.*(HBM3|SXM)", 132, (78, 90), _H100_SHEET),
    Gpu(
        Peak("H200-SXM", 4800, _HOPPER_SXM),
        *(r"\bH200$", 132, (138, 155), "NVIDIA H200 Tensor Core GPU datasheet"),
    ),
    Gpu(
        Peak("B200", 8000, _rates(40, 80, 1100, 2250, 2250, 4500, 4500)),
        *(
            r"\bB200$",
            148,
            (175, 200),
            "glennklockwood.com/garden/processors/B200, for the HGX variant",
        ),
    ),
    Gpu(
        Peak("MI210", 1638.4, _rates(45.3, 45.3, None, 181, 181, None, 181)),
        *(
            r"\bMI210\b",
            104,
            (62, 70),
            "AnandTech's table at its launch; bf16 is taken to equal fp16",
        ),
    ),
    Gpu(
        Peak("MI300X", 5300, _rates(163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9)),
        *(r"\bMI300X\b", 304, (188, 210), "AMD Instinct MI300X Accelerator data sheet"),
    ),
)


def properties_of(metadata: Mapping[str, Any], device: int | str) -> dict[str, Any]:
    """What Kineto says of this device, or nothing."""
    listed = metadata.get("deviceProperties")
    entries = list(map(object_in, listed if isinstance(listed, list) else ()))
    models = {str((entry.get("name"), entry.get("numSms"))) for entry in entries}
    if len(models) == 1:
        return entries[0]
    # On ROCm a task's device is numbered among the CPUs too, so it does not match this list's ids.
    if any("AMD" in model for model in models):
        return {}
    return next((entry for entry in entries if entry.get("id") == device), {})


def architecture_of(properties: Mapping[str, Any]) -> tuple[int | None, int | None]:
    return integer_in(properties.get("computeMajor")), integer_in(properties.get("computeMinor"))


def known_peak(properties: Mapping[str, Any]) -> Peak | None:
    name = str(properties.get("name"))
    processors = integer_in(properties.get("numSms"))
    memory = integer_in(properties.get("totalGlobalMem"))
    # Some versions of ROCm give an empty name. Its processors and memory then tell an MI300X from
    # the other GPUs of its architecture.
    if not name and processors and memory and architecture_of(properties) == (9, 4):
        name = "MI300X"
    for gpu in GPUS:
        least, most = gpu.memory_gb
        if (
            re.search(gpu.pattern, name, re.IGNORECASE)
            and "MIG" not in name
            and processors in (None, gpu.processors)
            and (least <= memory / 1e9 <= most if memory else _suggests_size(name, gpu))
        ):
            return gpu.peak
    return None


def _suggests_size(name: str, gpu: Gpu) -> bool:
    """Where memory tells two models apart and the trace does not give it, the name must."""
    size = re.search(r"\d+GB", gpu.peak.name)
    return size is None or size[0] in name


class Override(NamedTuple):
    """The value of `--peak`: a GPU of the table, rates, or both."""

    gpu: Peak | None = None
    gb_per_s: float | None = None
    tflops: tuple[tuple[str, float], ...] = ()

    @classmethod
    def parse(cls, text: str | None) -> Override:
        if text is None:
            return cls()
        gpus = {gpu.peak.name.lower(): gpu.peak for gpu in GPUS}
        gpu, rates = None, {}
        for item in str(text).split(","):
            key, has_rate, rate = (part.strip() for part in item.lower().partition("="))
            if key in gpus and not has_rate:
                gpu = gpus[key]
            elif key in ("gb_per_s", "tflops", *PRECISIONS) and has_rate:
                rates[key] = _rate(key, rate)
            else:
                raise ArgumentError(
                    f"{item.strip()!r} is not a peak; give rates as in tflops=989,gb_per_s=3350 or "
                    f"bf16=989, or one of {', '.join(x.peak.name for x in GPUS)}"
                )
        tflops = {name: rates.get(name, rates.get("tflops")) for name in PRECISIONS}
        return cls(gpu, rates.get("gb_per_s"), tuple((k, v) for k, v in tflops.items() if v))

    def applied_to(self, found: Peak | None) -> Peak | None:
        base = self.gpu or found
        if self.gb_per_s is None and not self.tflops:
            return base
        if base is None:
            return Peak("the given rates", self.gb_per_s, dict(self.tflops))
        name = f"{base.name} with the given rates"
        return Peak(name, self.gb_per_s or base.gb_per_s, {**base.tflops, **dict(self.tflops)})


def _rate(key: str, text: str) -> float:
    try:
        if _LEAST_RATE <= float(text) <= _MOST_RATE:
            return float(text)
    except ValueError:
        pass
    raise ArgumentError(f"the peak's {key} must be a number above 0, not {text!r}")
