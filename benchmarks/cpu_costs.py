"""What whole Python processes cost on the CPU, which a busy machine changes little."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import harness


def run_python(*arguments):
    """What it printed, and what it used together with its workers."""
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{command} failed")
        output.seek(0)
        return output.read(), usage


def report_costs(report, replicates, commands):
    """The median cost of each command, after one run that warms the caches."""

    def cost(*arguments):
        _, usage = run_python(*arguments)
        return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": usage.ru_maxrss * 1024}

    contenders = {work: partial(cost, *command) for work, command in commands.items()}
    harness.interleave(contenders, 1)
    medians = harness.interleave(contenders, replicates)
    for work, used in medians.items():
        report.figure(work, 1000 * used["seconds"], "ms of CPU")
        report.figure(f"{work}, peak memory", used["bytes"] / 1e6, "MB")
    return medians.values()
