"""What to change in a model whose kernels waste a device's time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tickline._analysis.explain.bar import SHARE
from tickline._analysis.explain.checks.devices.waste import Waste, waste_in
from tickline._analysis.explain.diagnosis import Diagnosis, Remedy, largest, mostly_in
from tickline._analysis.explain.lines import lines_of, times_of
from tickline._analysis.explain.wording import brief, device_time_name
from tickline._analysis.hardware.peaks import Override, architecture_of, properties_of
from tickline._analysis.hardware.roofline import device_of
from tickline._analysis.names import labels_matching, largest_first
from tickline._analysis.run import Run
from tickline._model.kinds import LAUNCH_KINDS, Kind
from tickline._text.phrases import counted, percent

_HIP = re.compile(r"^hip")
_AMPERE_OR_LATER = re.compile(r"ampere_|sm(8\d|9\d|1\d\d)_|cutlass_80_")
_FIRST_WITH_TF32 = 8  # NVIDIA's compute capability


class _Words(NamedTuple):
    subject: str  # of "took 40% of the device time"
    advice: str
    remedy: str
    more: str = ""  # further sentences of the message


def _is_amd(run: Run) -> bool:
    return bool(labels_matching(run.head, _HIP, *LAUNCH_KINDS).any())


def _has_tf32(run: Run) -> bool:
    track = int(run.devices[0].tasks.track[0])
    if peak := device_of(run.head, track, Override())[1]:
        return "tf32" in peak.tflops
    major = architecture_of(properties_of(run.head.metadata, run.head.tracks[track].device))[0]
    is_new = labels_matching(run.head, _AMPERE_OR_LATER, Kind.KERNEL).any()
    return not _is_amd(run) and (bool(is_new) or (major or 0) >= _FIRST_WITH_TF32)


def _heaviest_call(waste: Waste) -> str:
    calls = largest_first(waste.by_call)
    return f" The heaviest is {brief(calls[0][0])}." if calls else ""


def _unfused_attention(run: Run, waste: Waste) -> _Words:
    more = _heaviest_call(waste)
    if (misaligned := waste.sums["misaligned"]) >= SHARE * waste.sums["whole"]:
        share = percent(misaligned, waste.sums["whole"])
        more += f" Misaligned products are {share} of the device time, and go with the same change."
    return _Words(
        "Attention that stores its scores, with separate kernels for the products and the softmax,",
        "Call torch.nn.functional.scaled_dot_product_attention. In Transformers, that is "
        'attn_implementation="sdpa".',
        "A fused kernel",
        more,
    )


def _unfused_kernels(run: Run, waste: Waste) -> _Words:
    sums, runs = waste.sums, counted(waste.sums["runs"], "run")
    return _Words(
        f"{sums['count']:,} elementwise kernels, in {runs} of three or more,",
        "Apply torch.compile to that code, or use fused operators such as F.rms_norm.",
        "Fusing each run",
        f" Keeping only each run's longest would save {percent(sums['removed'], sums['whole'])}.",
    )


def _precision(run: Run, waste: Waste) -> _Words:
    autocast = 'Run the model under torch.autocast("cuda", dtype=torch.{})'
    if _has_tf32(run):
        advice = (
            f"{autocast.format('bfloat16')}. Or keep float32 and allow TF32, which gains less, "
            'with torch.set_float32_matmul_precision("high").'
        )
    elif _is_amd(run):
        advice = f"{autocast.format('bfloat16')}."
    else:
        advice = f"{autocast.format('float16')}, and train it with a GradScaler."
    return _Words(
        "Products and convolutions in full float32",
        f"{advice} Check its accuracy afterwards.",
        "Running those kernels at the GPU's rate for 16 bits",
    )


def _misaligned(run: Run, waste: Waste) -> _Words:
    return _Words(
        "Products whose sizes are not aligned for the tensor cores",
        "Pad their sizes, such as the vocabulary, the features or the sequence, to multiples of 8.",
        "Reaching their roofline",
        _heaviest_call(waste),
    )


def _layout(run: Run, waste: Waste) -> _Words:
    advice = "Convert the model and its inputs with .to(memory_format=torch.channels_last)"
    return _Words(
        "Converting tensors between NCHW and NHWC around convolutions",
        advice + (", and set PYTORCH_MIOPEN_SUGGEST_NHWC=1." if _is_amd(run) else "."),
        "Not converting",
    )


def _below_roofline(run: Run, waste: Waste) -> _Words:
    tune = "PYTORCH_TUNABLEOP_ENABLED=1" if _is_amd(run) else 'torch.compile(mode="max-autotune")'
    if "convolution" in _heaviest_call(waste):
        tune = "torch.backends.cudnn.benchmark = True"
    return _Words(
        f"Operators that ran at {percent(waste.needed_share or 0, 1)} of their roofline",
        f"Give them fewer and larger matrices, or search for a better kernel with {tune}.",
        "Reaching their roofline",
        _heaviest_call(waste),
    )


_WORDS: dict[str, Callable[[Run, Waste], _Words]] = {
    "unfused_attention": _unfused_attention,
    "unfused_kernels": _unfused_kernels,
    "precision": _precision,
    "misaligned": _misaligned,
    "layout": _layout,
    "below_roofline": _below_roofline,
}


def wasteful_kernels(run: Run) -> Iterator[Diagnosis]:
    parts = list(filter(None, run.measured(waste_in)))
    for code, describe in _WORDS.items() if parts else ():
        waste = Waste.of_all([part[code] for part in parts])
        cost = int(waste.sums["removed"] * (1 - (waste.needed_share or 0)))
        if cost < SHARE * waste.sums["whole"]:
            continue
        words, share = describe(run, waste), percent(waste.time_ns, waste.sums["whole"])
        evidence = largest(waste.by_place, waste.time_ns)
        yield Diagnosis(
            code,
            share,
            f"{words.subject} took {share} of {device_time_name(run)}{mostly_in(evidence)}."
            f"{words.more}",
            words.advice,
            cost,
            evidence,
            [call.split()[0] for call, _ in largest_first(waste.by_call)[:1]],
            in_kernels=True,
            remedy=Remedy(
                None if waste.needed_share is None else words.remedy,
                waste.change,
                needs_operators=code == "below_roofline",
                is_ideal=True,
            ),
            lines=lines_of(run, times_of(run, [waste.seen]), waste.time_ns),
        )


CHECKS, MEASURES = (wasteful_kernels,), (waste_in,)
