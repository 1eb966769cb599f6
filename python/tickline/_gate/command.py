"""A side that is a program: each run is a fresh interpreter that records into a folder."""

from __future__ import annotations

import importlib.util
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tickline._analysis.diff.totals import Totals, totals_of
from tickline._gate.rules import Rules
from tickline._gate.runs import CannotCompareError
from tickline._gate.worktree import Worktree
from tickline._io.capture.reader import open_profile_of_process
from tickline._model.notes import make_note
from tickline._model.trace import Trace

_RUNNER = "tickline._cli.run.gate_side"
_ERROR_BYTES = 4096
_LONGEST_QUOTE = 300


@dataclass(frozen=True)
class Command:
    words: Sequence[str]  # a script, or -m and a module, then arguments
    worktree: Worktree | None = None

    def __str__(self) -> str:
        return shlex.join(self.words) + (f" at {self.worktree.revision}" if self.worktree else "")

    def run(self, calls: str, rules: Rules, patience_ns: int) -> tuple[Totals, int]:
        """What it recorded, and how long it took without the interpreter's start and end."""
        with tempfile.TemporaryDirectory(prefix="tickline-", ignore_cleanup_errors=True) as folder:
            pid = self._execute(Path(folder), calls, rules, patience_ns)
            try:
                report = json.loads(Path(folder, "report").read_text())
            except FileNotFoundError:
                effect = "it left by os._exit or exec, so its time is unknown"
                note = make_note("incomplete", process=self, effect=effect)
                raise CannotCompareError(note) from None
            if self.worktree:
                self.worktree.check_imports(report["modules"])
            trace = Trace(open_profile_of_process(folder, pid).read(keep_args=False))
            return totals_of(trace), report["wall_ns"]

    def _execute(self, folder: Path, calls: str, rules: Rules, patience_ns: int) -> int:
        options = {
            "folder": str(folder),
            "calls": calls,
            "memory": bool(rules.exact_bytes and importlib.util.find_spec("torch")),
            "paths": self.worktree.redirected_paths() if self.worktree else None,
        }
        with open(folder / "errors", "wb") as errors:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    _RUNNER,
                    json.dumps(options),
                    *self.words,
                ],
                cwd=self.worktree.folder if self.worktree else None,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
        patience = min(patience_ns / 1e9, threading.TIMEOUT_MAX)
        if not _ends_within(process, patience):
            raise CannotCompareError(make_note("command_hung", command=self, seconds=patience))
        if status := process.returncode:
            how = f"exit status {status}" if status > 0 else f"signal {-status}"
            last_line = _last_line(folder / "errors")
            note = make_note("command_failed", command=self, status=how, last_line=last_line)
            raise CannotCompareError(note)
        return process.pid


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    """Wait for the process. Then kill its whole group, so that nothing slows the next run."""
    # Popen.wait's own timeout polls, which would add up to 50 ms to every run.
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    try:
        waiter.join(seconds)
        return not waiter.is_alive()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _last_line(path: Path) -> str:
    with open(path, "rb") as file:
        file.seek(max(path.stat().st_size - _ERROR_BYTES, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return f": {lines[-1][:_LONGEST_QUOTE]}" if lines else ""
