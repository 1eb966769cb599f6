"""Following the advice that `run` and `attach` print when their report has failed."""

import shlex
import stat
import subprocess
from pathlib import Path


def advised_commands(said):
    """The words of each command that was printed, by its name."""
    lines = [shlex.split(line) for line in said.splitlines() if " -m tickline " in line]
    return {words[3]: words for words in lines}


def table_of_kept(said):
    """Runs the printed command that reads the recording, which must be closed to other users."""
    words = advised_commands(said)["table"]
    assert stat.S_IMODE(Path(words[-1]).parent.stat().st_mode) == 0o700
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def children_of(pid):
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            stats[int(path.parent.name)] = path.read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue
    return [child for child, fields in stats.items() if int(fields[1]) == pid]


def writer_among_children(pid, path):
    """The child of `pid` that has `path` open."""
    (writer,) = (
        child
        for child in children_of(pid)
        if any(link.resolve() == path.resolve() for link in Path(f"/proc/{child}/fd").iterdir())
    )
    return writer
