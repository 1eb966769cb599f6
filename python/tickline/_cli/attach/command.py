"""`tickline attach`: record a running process and its workers for a while."""

from __future__ import annotations

import argparse
import re
import sys
import time
from contextlib import closing
from typing import Any

from tickline._cli.attach.reaching import connect, rouse_workers
from tickline._cli.attach.remote_folder import RemoteFolder
from tickline._cli.run.capture_folder import say
from tickline._cli.run.options import add_recording_options
from tickline._cli.run.reporter import Reporter
from tickline._cli.signals import Terminated
from tickline._io.export import check_output
from tickline._model.errors import ArgumentError, StateError
from tickline._record.attaching.channel import Channel
from tickline._text.cells import printable
from tickline._text.units import format_time, parse_time

_LONGEST_SECONDS = 7 * 24 * 3600
# The process answers at once, unless it is building the bridge to torch or cannot get the GIL.
_PROMPT_SECONDS, _ANSWER_SECONDS = 3, 120
# No process waits for another, so a worker may still be saving its last slow request at the stop.
_SAVING_SECONDS = 0.5
_NOT_SAVED = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pid", type=_pid, metavar="PID", help="the process to record")
    parser.add_argument(
        "--duration",
        default="10s",
        metavar="TIME",
        help="how long to record (default: %(default)s)",
    )
    add_recording_options(parser)
    parser.set_defaults(tables=True, capture_dir=None)


def _pid(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a process id")
    return int(text)


def execute(arguments: argparse.Namespace) -> int:
    pid, output, seconds = arguments.pid, arguments.output, parse_time(arguments.duration) / 1e9
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise ArgumentError(
            f"--duration must be above 0 and at most a week, not {arguments.duration}"
        )
    if output:
        check_output(output)
    reporter = Reporter(arguments, output, sys.stdout)
    root = pid
    pid, channel = connect(root)
    with closing(channel):
        options = {"calls": arguments.calls, "max_overhead": arguments.max_overhead}
        options["sample_hz"] = arguments.sample_hz
        if arguments.keep_slow:
            options["keep_slow"] = arguments.keep_slow
        channel.send(record={"seconds": seconds, "exporting": bool(output), **options})
        started = _await_start(channel, pid)
        remote = RemoteFolder(started["temporary"], started["folder"], pid, channel.peer()[1])
        try:
            _await_stop(channel, root, pid, seconds, started["tree"])
            reporter.note_end()
            if arguments.keep_slow:
                time.sleep(_SAVING_SECONDS)
        except BaseException:  # such as a second Ctrl-C
            remote.take_over().keep(unsaved=output)
            raise
        folder = remote.take_over()
        folder.make_private()
        is_whole = reporter.report(folder, started["pid"])
        channel.finish(_PROMPT_SECONDS)
    return 0 if is_whole else _NOT_SAVED


def _await_start(channel: Channel, pid: int) -> dict[str, Any]:
    try:
        try:
            answer = channel.receive(_PROMPT_SECONDS)
        except TimeoutError:
            say(f"Waiting for process {pid}, which may be building tickline's bridge to torch.")
            answer = channel.receive(_ANSWER_SECONDS)
    except TimeoutError:
        raise StateError(
            f"process {pid} does not answer; it may be stopped, or holding the GIL"
        ) from None
    if answer is None:
        raise StateError(f"process {pid} ended before recording began")
    if "error" in answer:
        raise StateError(f"process {pid} {answer['error']}")
    return answer


def _await_stop(channel: Channel, root: int, pid: int, seconds: float, tree: str) -> None:
    """`pid` records, and is `root` or one of its workers.

    A process that is stuck, and so does not answer, stops recording when it next runs.
    """
    subject = f"process {pid}" if pid == root else f"the workers of process {root}"
    try:
        try:
            say(f"Recording {subject} for {format_time(seconds * 1e9)}; Ctrl-C stops sooner.")
            rouse_workers(root, pid, tree)
            answer = channel.receive(seconds + _PROMPT_SECONDS)
        except (KeyboardInterrupt, Terminated):
            channel.send(stop=True)
            answer = channel.receive(_PROMPT_SECONDS)
    except TimeoutError:
        answer = {"why": "does not answer"}
    if why := "has ended" if answer is None else answer.get("why"):
        say(printable(f"Process {pid} {why}, so this is what was recorded until then."))
