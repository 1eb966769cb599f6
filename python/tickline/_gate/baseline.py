"""The baseline file: JSON with sorted names and a measure a line, so that it diffs well.

A measure is a list with a number for each run, or one number where all runs agree.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tickline._gate.runs import (
    MEASURES,
    Run,
    Side,
    functions_in,
    names_in,
    partial_in,
    resumed_in,
    series,
)
from tickline._io.output import write_whole
from tickline._model.errors import ReadError, WriteError
from tickline._model.notes import Note
from tickline._model.paths import StrPath

FORMAT = "tickline-baseline"
VERSION = 2

_WHOLE = ("extent_ns", "copied_bytes", "allocated_bytes")
_MOST_RUNS = 10_000
_SNIFFED_BYTES = 4096
# Some files of version 1 do not list their functions, which had names of this form.
_FUNCTION_NAME = re.compile(r"\S+ \((.*\.py[cwx]?|\./.+|<.*>)\)")
_JSON_TYPES = {dict: "an object", list: "a list", str: "a string", int: "a whole number"}


def write_baseline(side: Side, path: StrPath) -> None:
    if os.fspath(path).lower().endswith(".gz"):
        raise WriteError(f"a baseline is plain text, so {os.fspath(path)!r} cannot end in .gz")
    document = {
        "format": FORMAT,
        "version": VERSION,
        "source": side.source,
        "machine": dict(side.machine),
        "has_allocations": side.has_allocations,
        "timed_with_calls": side.timed_with_calls,
        "notes": [asdict(note) for note in side.notes],
        "timed": _runs_as_json(side.timed),
        "traced": _runs_as_json(side.traced),
    }
    with write_whole(path) as file:
        file.write(f"{_laid_out(document)}\n".encode())


def is_baseline(path: str) -> bool:
    """Looks for the format's name at both ends of the file, since a formatter may sort its keys."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            ends = file.read(_SNIFFED_BYTES)
            file.seek(max(os.path.getsize(path) - _SNIFFED_BYTES, 0))
            ends += file.read()
    except OSError:
        return False
    # UTF-16 puts zeros between the letters.
    return f'"{FORMAT}"'.encode() in ends.replace(b"\0", b"")


def read_baseline(path: StrPath) -> Side:
    try:
        with open(path, "rb") as file:
            return _side_from(json.loads(file.read(), object_pairs_hook=_without_repeats))
    except OSError as error:
        cause = error.strerror or str(error)
    except (ValueError, RecursionError) as error:
        cause = f"{error}; save it again"
    raise ReadError(f"cannot read the baseline {os.fspath(path)!r}: {cause}")


def _runs_as_json(runs: Sequence[Run]) -> dict[str, Any]:
    def measures(name: str | None, keys: Sequence[str]) -> dict[str, Any]:
        return {key: _compact(series(runs, name, key)) for key in keys}

    section = {
        "runs": len(runs),
        "whole": measures(None, sorted(runs[0].whole) if runs else ()),
        "names": {name: measures(name, MEASURES) for name in sorted(names_in(runs))},
        "functions": dict.fromkeys(sorted(functions_in(runs)), True),
    }
    if partial := partial_in(runs):
        section["partial"] = dict.fromkeys(sorted(partial), True)
    if (resumed := resumed_in(runs)) is not None:
        section["resumed"] = dict.fromkeys(sorted(resumed), True)
    if runs and (scopes := sorted(runs[0].scope_ns)):
        section["scopes"] = {key: _compact([run.scope_ns[key] for run in runs]) for key in scopes}
    return section


def _compact(column: list[int]) -> int | list[int]:
    return column[0] if len(set(column)) == 1 else column


def _laid_out(value: Any, indent: str = "") -> str:
    if not isinstance(value, dict) or not value:
        return json.dumps(value)
    inner = indent + "  "
    members = (f"{inner}{json.dumps(key)}: {_laid_out(each, inner)}" for key, each in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, as a bad merge may leave. `json` would silently keep the last one."""
    found: dict[str, Any] = {}
    for key, value in members:
        if key in found:
            raise ValueError(f"it has {key!r} twice")
        found[key] = value
    return found


def _member(holder: Any, key: str, kind: type) -> Any:
    if not isinstance(holder, dict) or type(holder.get(key)) is not kind:
        raise ValueError(f"{key!r} is missing or is not {_JSON_TYPES.get(kind, 'true or false')}")
    return holder[key]


def _side_from(document: Any) -> Side:
    if _member(document, "format", str) != FORMAT:
        raise ValueError(f"its format is not {FORMAT}")
    if not 1 <= (version := _member(document, "version", int)) <= VERSION:
        raise ValueError(f"it is version {version}, and this tickline reads up to {VERSION}")
    machine = _member(document, "machine", dict)
    side = Side(
        source=_member(document, "source", str),
        machine={key: _member(machine, key, str) for key in machine},
        timed=_runs_from(_member(document, "timed", dict)),
        traced=_runs_from(_member(document, "traced", dict)),
        notes=[
            Note(_member(n, "code", str), _member(n, "count", int), _member(n, "message", str))
            for n in _member(document, "notes", list)
        ],
        has_allocations=_member(document, "has_allocations", bool),
        timed_with_calls=_member(document, "timed_with_calls", bool),
    )
    if not side.timed:
        raise ValueError("it has no timed run")
    return side


def _runs_from(section: dict[str, Any]) -> list[Run]:
    if not 0 <= (count := _member(section, "runs", int)) <= _MOST_RUNS:
        raise ValueError(f"it claims {count} runs")
    if not count:
        return []
    stored, rows = _member(section, "whole", dict), _member(section, "names", dict)
    whole = _by_run(stored, [*_WHOLE, "wall_ns"] if "wall_ns" in stored else _WHOLE, count)
    names = {name: _by_run(_member(rows, name, dict), MEASURES, count) for name in rows}
    if "functions" in section:
        functions = set(_member(section, "functions", dict))
    else:
        functions = set(filter(_FUNCTION_NAME.fullmatch, names))
    partial = set(_member(section, "partial", dict)) if "partial" in section else set()
    resumed = set(_member(section, "resumed", dict)) if "resumed" in section else None
    scopes = _member(section, "scopes", dict) if "scopes" in section else {}
    scope_ns = _by_run(scopes, list(scopes), count) if scopes else [{}] * count
    runs = []
    for at in range(count):
        present = {name: each[at] for name, each in names.items() if any(each[at].values())}
        called = present.keys() & functions
        runs.append(Run(whole[at], present, called, partial, scope_ns[at], resumed))
    return runs


def _by_run(stored: Mapping[str, Any], keys: Sequence[str], count: int) -> list[dict[str, int]]:
    columns = []
    for key in keys:
        value = stored.get(key)
        column = value if isinstance(value, list) else [value] * count
        if len(column) != count or not all(type(x) is int and 0 <= x < 2**63 for x in column):
            raise ValueError(f"a {key!r} is neither a whole number nor a list of {count}")
        columns.append(column)
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]
