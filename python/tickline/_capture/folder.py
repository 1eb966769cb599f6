"""Finds, among the files of a capture folder, those that belong together."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tickline._capture.capture_files import SUFFIX, capture_files, pid_of, run_of
from tickline._capture.stored_facts import Facts
from tickline._model.errors import ReadError
from tickline._model.notes import Note
from tickline._model.paths import StrPath
from tickline._recorder import Capture, CaptureError, EmptyCapture

# Ranks of one job may each profile a moment that the others do not.
_SAME_JOB_NS = 10 * 60 * 10**9


@dataclass
class Profile:
    """The captures of one `profile` object: each of its cycles, with their child processes."""

    captures: list[Capture] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)

    @cached_property
    def facts(self) -> Facts:
        return Facts(self.captures[0].facts())

    @property
    def start_ns(self) -> int:
        return min(capture.start_unix_ns for capture in self.captures)

    @property
    def end_ns(self) -> float:
        """About when it was last known to be recording."""
        return max(
            c.start_unix_ns + (max(c.calibrated, c.stop) - c.start) * c.ns_per_tick
            for c in self.captures
        )


def is_capture(path: StrPath) -> bool:
    """Whether `path` is a capture file, or a folder with some."""
    try:
        return os.fspath(path).endswith(SUFFIX) or bool(capture_files(path))
    except OSError:
        return False  # and reading it as a file or a folder of ranks will name the cause


def read_folder(folder: StrPath) -> tuple[list[Profile], list[Note]]:
    """The profiles of the latest job, one for each rank, and notes on whatever was left out."""
    profiles, notes = _read(folder, capture_files(folder))
    job, earlier = _latest_job(profiles)
    message = "earlier runs in this folder are left out; to read one, name one of its files"
    return job, [*notes, Note("earlier_runs", earlier, message)]


def read_profile_of(file: StrPath) -> tuple[Profile, list[Note]]:
    """The profile that one capture file is part of, with the files beside it."""
    own = os.path.abspath(file)
    _read(file, [own])  # for the error, if it has one
    beside = capture_files(os.path.dirname(own))
    # The cycles of a profile are different runs with one leader.
    leaders = {pid_of(path) for path in beside if run_of(path) == run_of(own)}
    runs = {run_of(path) for path in beside if pid_of(path) in leaders}
    profiles, notes = _read(file, sorted({own, *(path for path in beside if run_of(path) in runs)}))
    return next(profile for profile in profiles if own in profile.paths), notes


def _read(given: StrPath, paths: Iterable[str]) -> tuple[list[Profile], list[Note]]:
    captures, problems = {}, []
    for path in paths:
        try:
            captures[Capture(os.fsencode(path))] = path
        except EmptyCapture:
            continue
        except CaptureError as error:
            problems.append(f"{os.path.basename(path)}: {error}")
    if not captures:
        cause = problems[0] if problems else "its program ended before it had recorded anything"
        raise ReadError(f"cannot read {os.fspath(given)!r}: {cause}")
    profiles = _profiles(captures)
    for profile in profiles:
        profile.paths = [captures[capture] for capture in profile.captures]
    return profiles, [Note("unreadable_file", 1, f"left out {problem}") for problem in problems]


def _profiles(captures: Iterable[Capture]) -> list[Profile]:
    runs = defaultdict(list)
    for capture in sorted(captures, key=lambda c: (c.start_unix_ns, c.is_child, c.pid)):
        runs[capture.run].append(capture)
    profiles: dict[object, Profile] = defaultdict(Profile)
    for run, (leader, *children) in runs.items():
        if not leader.is_child and not leader.is_cut_short:
            for child in children:
                child.cut_at(leader.cutoff)
        owner = Facts(leader.facts()).text("profile") or run
        profiles[owner, leader.pid].captures += [leader, *children]
    return list(profiles.values())


def _latest_job(profiles: list[Profile]) -> tuple[list[Profile], int]:
    newest, *others = sorted(profiles, key=lambda profile: profile.start_ns, reverse=True)
    job = [newest]
    for profile in others:
        rank = profile.facts.rank
        if rank is None or newest.facts.rank is None:
            belongs = profile.end_ns > job[-1].start_ns
        else:
            belongs = (
                all(rank != member.facts.rank for member in job)
                and profile.facts.text("job") == newest.facts.text("job")
                and profile.end_ns + _SAME_JOB_NS > job[-1].start_ns
            )
        if belongs:
            job.append(profile)
    job.sort(key=lambda profile: (profile.facts.rank or 0, profile.start_ns))
    return job, len(profiles) - len(job)
