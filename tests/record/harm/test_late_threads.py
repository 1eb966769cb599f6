"""A thread of ours that gets no core for a while must not crash a program that exits meanwhile."""

from pathlib import Path

import pytest

from support.preloading import preloading
from support.recording import python

PROGRAMS = {
    "listening": "tickline.listen()",
    "listening at exit": "atexit.register(tickline.listen)",
    "traced threads": "tickline.profile(calls='own').start(); threading.Thread().start()",
    "sampled": "tickline.profile(sample_hz=200).start()",
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_may_exit_before_our_thread_has_run(tmp_path, program):
    env = preloading(Path(__file__).with_name("late_threads.c"), tmp_path)
    source = f"import atexit, threading, tickline; {PROGRAMS[program]}"
    result = python("-c", source, env=env | {"OPENBLAS_NUM_THREADS": 1}, check=False)
    assert (result.returncode, result.stderr) == (0, "")
