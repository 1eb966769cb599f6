"""Recognises Nsight Systems' files. Every path passes through here, so it imports little."""

from __future__ import annotations

import os
import shlex

from tickline._io.formats import NSIGHT_REPORT_SUFFIXES
from tickline._model.errors import ReadError
from tickline._model.stored import Contents, OnProgress, StoredTrace
from tickline._model.trace import Timeline

_SQLITE = b"SQLite format 3\0"
_REPORT = b"NVIDIA Tegra Profiler Report"


def open_nsight(path: str) -> Contents | None:
    if not os.path.isfile(path):
        return None  # looking into a pipe would use up its first bytes
    try:
        with open(path, "rb") as file:
            head = file.read(len(_REPORT))
    except OSError:
        return None  # the reader that is tried next will report the error
    if head.startswith(_SQLITE):
        return Contents([NsightExport(path)])
    if head == _REPORT or path.lower().endswith(NSIGHT_REPORT_SUFFIXES):
        return Contents([NsightReport(path)])
    return None


class NsightExport(StoredTrace):
    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        try:
            from tickline._io.nsight.reader import read_export

            return read_export(self.path, keep_args)
        except ModuleNotFoundError as error:
            raise ReadError(f"cannot read {self.path!r}: this Python lacks {error.name}") from None
        except ReadError as error:
            raise type(error)(f"cannot read {self.path!r}: {error}") from None


class NsightReport(StoredTrace):
    def read(self, *, keep_args: bool, on_progress: OnProgress | None = None) -> Timeline:
        word = shlex.quote(self.path) if self.path.isprintable() else "FILE"
        raise ReadError(
            f"cannot read {self.path!r}: it is an Nsight Systems report; "
            f"pass the file that this makes: nsys export --type sqlite {word}"
        )
