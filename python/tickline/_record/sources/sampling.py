"""Has a separate process sample the stack and the state of every Python thread."""

from __future__ import annotations

import errno
import os
import sys
from contextlib import suppress
from time import process_time_ns
from typing import Any

from tickline import _recorder
from tickline._record.control_groups import cpu_quotas
from tickline._record.facts import publish, publish_note
from tickline._record.import_hooks import when_imported
from tickline._record.launcher import ranks_on_machine
from tickline._record.sources.base import Source, Trial
from tickline._record.sources.code_roots import set_code_roots

_PROGRAM = os.path.join(os.path.dirname(_recorder.__file__), "tickline-sampler")
_NAME_IN_PROC = b"tickline-sample\n"  # the kernel keeps 15 characters

# The sampler answers within a few milliseconds, unless the machine is overloaded. If it has not by
# then, the program goes on without waiting.
_START_SECONDS, _STOP_SECONDS = 1.0, 0.1

_HOW_TO_ALLOW = (
    "allow the system call process_vm_readv: in a container, add the capability SYS_PTRACE, and "
    "elsewhere set kernel.yama.ptrace_scope to 1 or 0"
)

_ended_samplers: list[int] = []  # the pids of this process's earlier ones


class Sampling(Source):
    """The profiling process starts one sampler, with which it and each of its children enrol."""

    _sampler: _recorder.Sampler | None = None  # only in the process that started it
    _enrolled_pid = _cpu_began_ns = 0
    _has_noted = False

    @classmethod
    def describe(cls, trial: Trial) -> str:
        notes = [x for x in trial(bool, sample_hz=1).notes if x.code == "samples_missing"]
        return notes[0].message if notes else "taken by a separate process"

    def start(self) -> None:
        if not (recording := _recorder.active()):
            return
        set_code_roots()
        self._publish_cores()
        self._cpu_began_ns = process_time_ns()
        loss = "samples name a task by its coroutine"
        self.undo.callback(when_imported("asyncio.tasks", _show_tasks, loss))
        if _recorder.followed_settings() is not None:
            return self.continue_in_child()
        try:
            self._start_sampler(recording)
        except OSError as error:
            self._note(f"the sampler could not be started: {error.strerror}")

    def continue_in_child(self) -> None:
        self._sampler, self._cpu_began_ns = None, process_time_ns()
        if recording := _recorder.active():
            self._enrol(recording)

    def set_paused(self, activity: str, paused: bool) -> None:
        if activity == "CPU":
            _recorder.pause_sampler(paused)

    def flush(self) -> None:
        if not (sampler := self._sampler):
            return
        reason = os.strerror(sampler.cause)
        if sampler.unreadable:
            self._note(f"the sampler may not read a process's memory ({reason}); {_HOW_TO_ALLOW}")
        elif sampler.unwritable:
            self._note(f"the sampler could not create a file for them ({reason})")
        elif not sampler.is_alive:
            self._note(f"the sampler was ended early; if a sandbox did that, {_HOW_TO_ALLOW}")

    def stop(self) -> None:
        try:
            if self._enrolled_pid != os.getpid():
                return  # it never started, or this is a fork that is not recorded
            self._publish_cores()  # the program may have changed its affinity
            publish(metadata={"cpu_ns": process_time_ns() - self._cpu_began_ns})
            if self._sampler:
                self._sampler.await_answer(_STOP_SECONDS)
                self.flush()
                _ended_samplers.append(self._sampler.pid)
            else:
                _recorder.leave_sampler()
        finally:
            super().stop()

    def _publish_cores(self) -> None:
        cores = {"allowed": len(os.sched_getaffinity(0)), "quota": min(cpu_quotas(), default=None)}
        publish(metadata={"cores": cores | {"ranks": ranks_on_machine()}})

    def _start_sampler(self, recording: _recorder.Recording) -> None:
        _reap_ended_samplers()
        if not (sampler := _recorder.sampler_of(recording)):
            return self._note("too many related processes were profiling at once")
        if not (tree := _recorder.process_tree_address()):
            return self._note("this process has changed its user or closed tickline's descriptors")
        if not self._enrol(recording):
            return
        command = [_PROGRAM, tree, str(recording.run), str(self.settings.sample_hz)]
        environment = [b"=".join(entry) for entry in os.environb.items()]
        sampler.launch(list(map(os.fsencode, command)), environment, self.settings.is_supervised)
        self._sampler = sampler
        sampler.await_answer(_START_SECONDS)
        if sampler.unreadable and sampler.cause == errno.EPERM:
            # Yama, which most distributions turn on, lets a process name one that may read it.
            sampler.retry_with_permission()
            self._enrol(recording)
            sampler.await_answer(_START_SECONDS)
        self.flush()

    def _enrol(self, recording: _recorder.Recording) -> bool:
        self._enrolled_pid = os.getpid()
        if not (is_known := _recorder.enrol_with_sampler(recording, _main_file())):
            self._note("tickline was built for another build of Python; install it from source")
        return is_known

    def _note(self, cause: str) -> None:
        if not self._has_noted:
            self._has_noted = True
            publish_note("samples_missing", cause=cause)


def is_sampled() -> bool:
    """Whether the active recording has a sampler that works."""
    sampler = (recording := _recorder.active()) and _recorder.sampler_of(recording)
    return bool(sampler and sampler.is_alive and not (sampler.unreadable or sampler.unwritable))


def _show_tasks(tasks: Any) -> None:
    _recorder.show_sampler_tasks(tasks._current_tasks)


def _main_file() -> str:
    """The file name of the user's program, if it has no file. Other such names are generated."""
    if any(word.startswith("from multiprocessing.") for word in sys.orig_argv):
        return "-"
    return {"-c": "<string>", "-": "<stdin>", "": "<stdin>"}.get("".join(sys.argv[:1]), "-")


def _reap_ended_samplers() -> None:
    """A sampler is an orphan, so it is a child of this process after all if that has the pid 1."""
    while _ended_samplers:
        pid = _ended_samplers.pop()
        with suppress(OSError), open(f"/proc/{pid}/comm", "rb") as name:
            if name.read() == _NAME_IN_PROC and os.waitpid(pid, os.WNOHANG)[0] == 0:
                return _ended_samplers.append(pid)  # it has not ended yet
