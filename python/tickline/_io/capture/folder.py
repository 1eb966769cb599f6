"""Finds, among the files of a capture folder, those that belong together."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from tickline._io.capture.facts import Facts, facts_of, ranks_of
from tickline._model.errors import ReadError
from tickline._model.notes import Note, make_note
from tickline._model.paths import StrPath
from tickline._record.capture_files import SUFFIX, capture_files, pid_of, run_of
from tickline._recorder import Capture, CaptureError, EmptyCapture

# The ranks of one job may profile at different times, so their captures may lie this far apart.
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
            c.start_unix_ns + (_last_known_ticks(c) - c.start) * c.ns_per_tick
            for c in self.captures
        )

    def split_by_rank(self) -> list[Profile]:
        """One for each rank, if this profile's processes are several, as under torchrun."""
        if len(self.captures) == 1:
            return []  # reading the facts takes a pass over all the names
        ranks = ranks_of(self.captures, facts_of(self.captures))
        parts: dict[int, Profile] = defaultdict(Profile)
        for capture, path, rank in zip(self.captures, self.paths, ranks, strict=True):
            if rank is not None:
                parts[rank].captures.append(capture)
                parts[rank].paths.append(path)
        return [parts[rank] for rank in sorted(parts)] if len(parts) > 1 else []


def _last_known_ticks(capture: Capture) -> int:
    return capture.calibrated if capture.is_cut_short else capture.cutoff


def is_capture(path: StrPath) -> bool:
    """Whether `path` is a capture file, or a folder with some."""
    try:
        return os.fspath(path).endswith(SUFFIX) or bool(capture_files(path))
    except OSError:
        return False  # the reader that is tried next will report the error


def read_folder(folder: StrPath) -> tuple[list[Profile], list[Note]]:
    """The profiles of the latest job, one for each rank, and notes on whatever was left out."""
    profiles, notes = _read(folder, capture_files(folder))
    job, earlier = _latest_job(_with_kept_joined(profiles))
    return job, [*notes, make_note("earlier_runs", earlier)]


def _with_kept_joined(profiles: list[Profile]) -> list[Profile]:
    """What `keep_slow` saved is read together, whichever of a server's workers or starts saved it.

    Only the captures of one boot share a clock.
    """
    joined: dict[object, Profile] = defaultdict(Profile)
    for profile in sorted(profiles, key=lambda profile: profile.start_ns):
        is_joined = profile.captures[0].is_excerpt and profile.facts.rank is None
        whole = joined[profile.captures[0].boot if is_joined else profile.paths[0]]
        whole.captures += profile.captures
        whole.paths += profile.paths
    return list(joined.values())


def read_profile_of(file: StrPath) -> tuple[Profile, list[Note]]:
    """The profile that one capture file is part of, with the files beside it."""
    own = os.path.abspath(file)
    _read(file, [own])  # raises if this file itself cannot be read
    beside = capture_files(os.path.dirname(own))
    # Each cycle of a profile is a separate run, so also take the other runs of the same processes.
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
            problems.append((os.path.basename(path), str(error)))
    if not captures:
        cause = "its program ended before it had recorded anything"
        if problems:
            cause = ": ".join(problems[0])
        raise ReadError(f"cannot read {os.fspath(given)!r}: {cause}")
    profiles = _profiles(captures)
    for profile in profiles:
        profile.paths = [captures[capture] for capture in profile.captures]
    return profiles, [make_note("unreadable_file", file=file, cause=why) for file, why in problems]


def _profiles(captures: Iterable[Capture]) -> list[Profile]:
    runs = defaultdict(list)
    for capture in sorted(captures, key=lambda c: (c.start_unix_ns, c.is_child, c.pid, c.stop)):
        runs[capture.run].append(capture)
    profiles: dict[object, Profile] = defaultdict(Profile)
    for run, (leader, *children) in runs.items():
        best_measured = max([leader, *children], key=lambda capture: capture.calibrated)
        for capture in (leader, *children):
            capture.cut_at_present(best_measured.ns_per_tick)
        if not (leader.is_child or leader.is_cut_short or leader.is_excerpt):
            for child in children:
                child.cut_at(leader.cutoff)
        # Reading the facts takes a pass over all the names, and a lone run needs no owner.
        owner = run if len(runs) == 1 else Facts(leader.facts()).text("profile") or run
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
