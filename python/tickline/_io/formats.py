"""The table of file formats. Help texts and errors list the suffixes from here.

It names each format's code as a string, so that importing it does not load NumPy.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from tickline._model.errors import ArgumentError
from tickline._model.paths import StrPath

# Only Nsight Systems can read these, so they get an error that says how to export them.
NSIGHT_REPORT_SUFFIXES = (".nsys-rep", ".qdrep")


class Format(NamedTuple):
    # `opener(path)` returns the path's Contents, or None if the path is not of this format.
    opener: str = ""
    rank_suffixes: tuple[str, ...] = ()  # of the files that are taken from a folder of ranks
    # `writer(timeline, depths, path)` returns the timeline as it was written.
    writer: str = ""
    suffixes: tuple[str, ...] = ()  # that choose this format for an export
    check: str = ""  # a function that raises if the writer lacks a package
    is_for_viewer: bool = False  # Perfetto opens it
    opened_with: str = "with tickline view"


CAPTURE = Format(opener="_io.capture.reader:open_capture")
NSIGHT = Format(opener="_io.nsight.opener:open_nsight", rank_suffixes=(".sqlite",))
CHROME = Format(
    opener="_io.chrome.reader:open_chrome_trace",
    rank_suffixes=(".json", ".gz"),
    writer="_io.chrome.writer:write_chrome_trace",
    suffixes=(".json", ".json.gz"),
    is_for_viewer=True,
)
PERFETTO = Format(
    writer="_io.perfetto.writer:write_perfetto_trace",
    suffixes=(".pftrace", ".pftrace.gz"),
    is_for_viewer=True,
)
REPORT = Format(
    writer="_report.page:export_report",
    suffixes=(".html",),
    check="_report.dependencies:require_report_packages",
    opened_with="in a browser",
)
FOLDED = Format(
    writer="_io.folded:export_folded", suffixes=(".folded",), opened_with="with a flame-graph tool"
)

# Openers are tried in this order. Chrome's takes any file, and explains those that it cannot read.
FORMATS = (CAPTURE, NSIGHT, CHROME, PERFETTO, REPORT, FOLDED)


def export_format(path: StrPath) -> Format:
    name = os.fspath(path)
    for candidate in FORMATS:
        if name.lower().endswith(candidate.suffixes):
            return candidate
    raise ArgumentError(f"cannot tell the format of {name!r}: end it in {export_suffixes()}")


def export_suffixes() -> str:
    return one_of([suffix for each in FORMATS for suffix in each.suffixes])


def rank_suffixes() -> tuple[str, ...]:
    """Chrome's come first, as the most common."""
    return tuple(suffix for each in reversed(FORMATS) for suffix in each.rank_suffixes)


def one_of(choices: Sequence[str]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}"
