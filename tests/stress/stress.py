"""Starts, stops, snapshots, forks, exports and collects garbage at random while much records.

Spans recorded plus spans counted as lost must equal the spans made. Half of the profiles start and
stop with the makers held still, where that is one number. The others race with them, so it must lie
between the spans that were surely inside the profile and those that may have been.

The seed fixes the choices, though not how the threads interleave.
"""

import argparse
import contextlib
import ctypes
import faulthandler
import gc
import importlib.util
import os
import random
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections import Counter
from pathlib import Path

from makers import BATCH, Makers, flat, maker_of

import tickline

HANG_SECONDS = 180
WARM_UP_SHARE = 0.25
SETTLED_PROFILES = 200
MOST_GROWTH = {"files": 0, "threads": 0, "mappings": 200, "megabytes": 64}
NEVER = {"damaged_bytes", "damaged_records", "dropped_ends", "recording_failed", "incomplete"}
NEVER |= {"child_hooks_failed", "calls_untraced", "unreadable_file", "damaged_arguments"}
NEVER |= {"hook_failed", "children_lost", "capture_removed", "samples_missing"}
OWN_BYTES = b"A" * 200_000


def on_threads(*works):
    """Runs them at once, and gives what each returned or raised."""
    results, barrier = [None] * len(works), threading.Barrier(len(works))

    def run(at):
        barrier.wait()
        try:
            results[at] = works[at]()
        except Exception as error:
            results[at] = error

    threads = [threading.Thread(target=run, args=[at]) for at in range(len(works))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


class Round:
    """One profile, and what happens to it."""

    def __init__(self, stress):
        self.stress, self.makers, self.chance = stress, stress.makers, stress.chance
        choose = self.chance.choice
        self.options = {
            "calls": choose(["none", "none", "none", "own", "all"]),
            "children": choose([True, True, False]),
            "thread_time": choose([False, False, True]),
            "max_bytes": choose([1 << 16, 1 << 18, 1 << 22, 1 << 30]),
            "on_full": choose(["drop", "overwrite"]),
            "sample_hz": choose([0, 200, 5000]),
            "capture_dir": choose([None, None, stress.folder / "capture"]),
        }
        if stress.arguments.torch:
            self.options |= {key: choose([0, 1]) for key in ("record_shapes", "profile_memory")}
        self.taken = []
        self.fence = choose([self.makers.still, contextlib.nullcontext])

    def run(self):
        ledger, chance = self.makers.ledger, self.chance
        sys.setswitchinterval(chance.choice([1e-5, 1e-4, 1e-3]))
        self.makers.next_turn()
        with self.fence():
            self.ended_before = ledger.ended()
            chance.choice([self.start, self.start_two_at_once])()
            self.begun_by_start = ledger.begun()
        actions = [self.rest, self.snapshot, self.snapshot_in_a_handler, self.fork, self.export]
        actions += [self.take_descriptors, self.short_threads]
        for action in chance.choices([*actions, self.rest, gc.collect], k=chance.randrange(6)):
            self.makers.next_turn()
            action()
            self.stress.totals[action.__name__] += 1
        self.makers.next_turn()
        with self.fence():
            ended = ledger.ended()
            chance.choice([self.profile.stop, self.stop_on_two_threads])()
            begun = ledger.begun()
        self.check(self.profile.trace, ended, begun)
        if folder := self.options["capture_dir"]:
            self.check(tickline.load(folder), ended, ledger.begun())
            shutil.rmtree(folder, ignore_errors=True)
        del self.profile
        for number in self.taken:
            os.close(number)  # which fails if tickline has closed it
        assert self.stress.own_file.read_bytes() == OWN_BYTES

    def start(self):
        self.profile = tickline.profile(**self.options)
        self.profile.start()

    def start_two_at_once(self):
        rivals = [tickline.profile(**self.options) for _ in range(2)]
        results = on_threads(*(rival.start for rival in rivals))
        self.profile = rivals[results.index(None)]
        assert "already recording" in str(results[1 - results.index(None)]), results

    def stop_on_two_threads(self):
        assert (results := on_threads(self.profile.stop, self.profile.stop)) == [None] * 2, results

    def rest(self):
        time.sleep(self.chance.uniform(0, 0.05))

    def snapshot(self):
        ended = self.makers.ledger.ended()
        trace = self.profile.snapshot()
        self.check(trace, ended, self.makers.ledger.begun())
        return trace

    def snapshot_in_a_handler(self):
        self.makers.on_next_signal = self.snapshot
        while self.makers.on_next_signal:
            time.sleep(0.001)

    def fork(self):
        # The sanitizers' own locks do not survive a fork while other threads hold them.
        with self.makers.still() if self.stress.arguments.sanitized else contextlib.nullcontext():
            with self.makers.ledger.making("fork", BATCH):
                if (pid := os.fork()) == 0:
                    try:
                        flat("fork span")
                        os._exit(0)
                    finally:
                        os._exit(1)
                assert os.waitpid(pid, 0)[1] == 0

    def short_threads(self):
        with self.makers.ledger.making("short", BATCH):
            for _ in range(BATCH // 4):
                on_threads(*[lambda: flat("short span", 2)] * 2)

    def take_descriptors(self):
        """Puts a file of the program's in place of each descriptor of this process's capture."""
        own = f"-{os.getpid()}-"
        with self.makers.still(), open(self.stress.own_file, "r+b") as file:
            for link in Path("/proc/self/fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    name = os.readlink(link)
                    if name.endswith(".tickline") and own in name:
                        self.taken.append(os.dup2(file.fileno(), int(link.name)))

    def export(self):
        trace = self.snapshot()
        path = self.stress.folder / self.chance.choice(["t.json", "t.json.gz", "t.pftrace"])
        tickline.export(trace, path)
        assert path.suffix == ".pftrace" or len(tickline.load(path)) == len(trace)
        path.unlink()

    def check(self, trace, ended, begun):
        """`ended` is from before the trace was taken, and `begun` from after."""
        least, most, found, notes = Counter(), Counter(), Counter(), Counter()
        for maker in ended:
            if self.options["children"] or maker not in ("worker", "fork"):
                least[maker_of(maker)] += max(ended[maker] - self.begun_by_start[maker], 0)
                most[maker_of(maker)] += begun[maker] - self.ended_before[maker]
        for row in tickline.summarize(trace, raw=True):
            assert 0 <= row.self_ns <= row.total_ns, row
            found[maker_of(row.key)] += row.count
        for note in trace.notes:
            notes[note.code] += note.count
        lost = notes["dropped_spans"] + notes["overwritten_spans"] + notes["endless_spans"]
        context = self.options, least, most, {maker: found[maker] for maker in most}, notes

        assert not [x for x in trace.notes if x.code in NEVER and x.count], (trace.notes, context)
        if notes["overwritten_blocks"]:
            least.clear()
        assert least.total() <= len(trace) + lost, context
        assert all(found[maker] <= most[maker] for maker in most), context
        if not lost and not notes["unnamed_events"]:
            assert all(least[maker] <= found[maker] for maker in most), context
        if self.options["calls"] == "none":  # the ledger does not count calls
            assert len(trace) + lost <= most.total(), context
            if least == most:
                assert not notes["clipped_spans"] + notes["unmatched_ends"], context
                self.stress.totals["exact counts"] += 1
                self.stress.totals["exact counts with losses"] += lost > 0
        lines = tickline.summarize(trace, by="line")
        assert all(line.time_ns >= 0 for line in lines), lines
        self.stress.totals["samples"] += sum(line.samples for line in lines)
        self.stress.totals.update({"checks": 1, "spans recorded": len(trace), "spans lost": lost})


class Stress:
    def __init__(self, arguments, folder):
        self.arguments, self.folder = arguments, folder
        self.chance = random.Random(arguments.seed)
        # greenlet copies C stacks about, which the sanitizers cannot follow.
        with_greenlets = not arguments.sanitized and importlib.util.find_spec("greenlet")
        self.makers = Makers(folder, arguments.torch, with_greenlets)
        self.totals = Counter()
        self.own_file = folder / "own.dat"
        self.own_file.write_bytes(OWN_BYTES)

    def run(self, share):
        """For this share of the time or of the rounds. Gives the resources in use afterwards."""
        until = time.monotonic() + share * self.arguments.seconds
        rounds = self.totals["profiles"] + share * self.arguments.rounds
        while time.monotonic() < until and self.totals["profiles"] < rounds:
            faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
            Round(self).run()
            assert self.makers.are_alive()
            self.totals["profiles"] += 1
        with self.makers.still():
            return resources()


def resources():
    gc.collect()
    time.sleep(0.1)  # a thread that has been joined takes a moment to go
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    own = Path("/proc/self")
    return {
        "files": len(os.listdir(own / "fd")),
        "threads": len(os.listdir(own / "task")),
        "mappings": len((own / "maps").read_bytes().splitlines()),
        "megabytes": int((own / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20,
    }


def yield_to_other_threads(event, arguments):
    """As an audit hook that writes a log does."""
    if event.startswith(("sys.setprofile", "sys.monitoring")):
        time.sleep(0.0001)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200, help="end after this long")
    parser.add_argument("--rounds", type=int, default=10**9, help="or after this many profiles")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--torch", action="store_true", help="record operators too")
    parser.add_argument("--sanitized", action="store_true", help="as sanitized.sh passes it")
    arguments = parser.parse_args()
    faulthandler.enable()
    sys.addaudithook(yield_to_other_threads)
    warnings.simplefilter("error", tickline.TicklineWarning)
    warnings.filterwarnings("ignore", ".*multi-threaded, use of fork", DeprecationWarning)
    unraised = []
    sys.unraisablehook = lambda event: unraised.append(repr(event.exc_value))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder
        stress = Stress(arguments, Path(folder))
        try:
            warm, last = stress.run(WARM_UP_SHARE), stress.run(1 - WARM_UP_SHARE)
        finally:
            stress.makers.close()
        assert not (left := list(Path(folder).glob("tickline-*"))), left
    faulthandler.cancel_dump_traceback_later()

    for what, count in sorted(stress.totals.items()):
        print(f"{what}: {count:,}")
    for what, most in MOST_GROWTH.items():
        print(f"{what}: {warm[what]:,} once warm, {last[what]:,} at the end")
        # Sanitizers hold memory back, and allocators take some hundreds of profiles to settle.
        unsettled = arguments.sanitized or stress.totals["profiles"] < SETTLED_PROFILES
        excused = unsettled and what in ("mappings", "megabytes")
        assert excused or last[what] - warm[what] <= most, f"{what} leak"
    assert not unraised, unraised
    assert stress.totals["samples"], "nothing was sampled"
    assert stress.totals["exact counts"], "too short a run to have checked anything exactly"
    if "t" in sys.abiflags:
        assert not sys._is_gil_enabled(), "something turned the GIL back on"


if __name__ == "__main__":
    main()
