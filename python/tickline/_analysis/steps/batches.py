"""The spans with which a model server marks each step, and the batch that their names describe."""

from __future__ import annotations

import re
from typing import NamedTuple

from tickline._analysis.names import ANNOTATION_KINDS, labels_matching
from tickline._model.columns import Mask
from tickline._model.trace import Timeline

_NUMBER = r"(\d{1,12})"
# vLLM gives the requests and the new tokens of prefill, and then those of decode. Some versions
# write the total first, and more figures inside the brackets.
_SIDE = rf"_{_NUMBER}\((?:sq)?{_NUMBER}[a-z\d]*\)"
_VLLM = re.compile(rf"^execute(?:_\d+)?_context{_SIDE}_generation{_SIDE}")
_SGLANG = re.compile(rf"^step\[([A-Z_\d]+) bs={_NUMBER}\b([^\]]*)\]$")
_SGLANG_TOKENS = re.compile(rf"\b(toks|[cg]_sq)={_NUMBER}\b")
# SGLang's other modes are the parts of speculative decoding.
_SGLANG_PHASES = {"EXTEND": "prefill", "SPLIT_PREFILL": "prefill", "MIXED": "mixed"}
PHASES = ("prefill", "mixed", "decode")


class Batch(NamedTuple):
    phase: str
    requests: int
    tokens: int | None  # the new ones, if the name says
    gap_ns: int = 0  # since the device ended the step before, if its requests were waiting then


def batch_labels(timeline: Timeline) -> Mask:
    vllm, sglang = (labels_matching(timeline, x, *ANNOTATION_KINDS) for x in (_VLLM, _SGLANG))
    return vllm | sglang


def batch_named(name: str) -> Batch:
    """`name` is that of one of `batch_labels`."""
    if found := _VLLM.match(name):
        prefills, prefill_tokens, decodes, decode_tokens = map(int, found.groups())
        phase = "mixed" if prefills and decodes else "prefill" if prefills else "decode"
        return Batch(phase, prefills + decodes, prefill_tokens + decode_tokens)
    mode, requests, rest = _SGLANG.findall(name)[0]
    stated = {key: int(number) for key, number in _SGLANG_TOKENS.findall(rest)}
    tokens = stated.get("toks") or sum(stated.values())
    if not tokens and mode == "DECODE":
        tokens = int(requests)
    return Batch(_SGLANG_PHASES.get(mode, "decode"), int(requests), tokens or None)
