"""Finds, among the files of a capture folder, those that belong together."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tickline._capture.children import capture_files
from tickline._capture.facts import Facts
from tickline._model.errors import ReadError
from tickline._model.notes import Note
from tickline._recorder import Capture, CaptureError, EmptyCapture

# Ranks of one job may each profile a moment that the others do not.
_SAME_JOB_NS = 10 * 60 * 10**9


@dataclass
class Profile:
    """The captures of one `profile` object: each of its cycles, with their child processes."""

    captures: list[Capture] = field(default_factory=list)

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


def read_folder(
    folder: str | os.PathLike[str], pid: int | None = None
) -> tuple[list[Profile], list[Note]]:
    """The profiles of the latest job, one for each rank, and notes on whatever was left out.

    With `pid`, only the latest profile of that process.
    """
    try:
        captures, problems = _open_all(capture_files(folder))
    except OSError as error:
        raise ReadError(f"cannot read {os.fspath(folder)}: {error.strerror}") from error
    if not captures:
        cause = problems[0] if problems else "its program ended before it had recorded anything"
        raise ReadError(f"cannot read the capture folder {os.fspath(folder)}: {cause}")
    notes = [Note("unreadable_file", 1, f"left out {problem}") for problem in problems]
    profiles = _profiles(captures)
    if pid is not None:
        return [profile for profile in profiles if profile.captures[0].pid == pid][-1:], notes
    job, earlier = _latest_job(profiles)
    message = "earlier runs in this folder are left out; to read one, copy the files of its prefix"
    return job, [*notes, Note("earlier_runs", earlier, message)]


def _open_all(paths: Iterable[str]) -> tuple[list[Capture], list[str]]:
    captures, problems = [], []
    for path in paths:
        try:
            captures.append(Capture(os.fsencode(path)))
        except EmptyCapture:
            continue
        except CaptureError as error:
            problems.append(f"{os.path.basename(path)}: {error}")
    return captures, problems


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
