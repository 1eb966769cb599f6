"""In a terminal, every command fits the width."""

import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.recording import python, write_script
from support.traces import complete, write_rank, write_trace
from tickline._text.cells import display_width
from tickline._text.grid import Grid, Prose

TEXT = st.text("ab 数\x1b", max_size=90)


def in_terminal(width, *words):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
    env = {key: value for key, value in os.environ.items() if key != "COLUMNS"}
    # A dumb terminal gets no progress bar.
    command = [sys.executable, "-m", "tickline", *map(str, words)]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env | {"TERM": "dumb"}):
        os.close(theirs)
        output = b""
        with suppress(OSError):  # which is how a terminal says that it has been closed
            while chunk := os.read(ours, 1 << 16):
                output += chunk
    os.close(ours)
    return output.decode().splitlines()


@given(st.lists(st.tuples(TEXT, TEXT, TEXT), max_size=4), TEXT, st.integers(30, 120))
def test_any_table_and_any_paragraph_fit(rows, title, width):
    text = (
        Grid(title, ["Name", "One", "Two"], rows).fitted(width)
        + "\n"
        + Prose([title]).fitted(width)
    )
    assert max(map(display_width, text.splitlines())) <= width


@pytest.mark.parametrize("command", ["table", "queue", "steps", "explain", "diff", "gate", "run"])
def test_a_command_fits_and_loses_no_column_that_matters(tmp_path, command):
    trace = write_rank(tmp_path, 0, 50)
    long = write_trace(tmp_path / "long.json", [complete("long " * 40, 0, 5)])
    words = {
        "diff": [trace, long],
        "gate": ["--baseline", trace, "--candidate", long],
        "run": [write_script(tmp_path, f"def {'f' * 200}(): pass\n{'f' * 200}()")],
    }.get(command, [trace])
    lines = in_terminal(70, command, *words)
    assert len(lines) > 4
    assert max(map(display_width, lines)) <= 70
    if command == "table":
        assert all(any(title in line for line in lines) for title in ("Self CUDA", "# of Calls"))
        piped = python("-m", "tickline", "table", trace).stdout
        assert min(map(len, piped.splitlines()[:4])) > 150
