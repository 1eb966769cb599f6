"""A process pool that spends its time on sending its tasks' data."""

from __future__ import annotations

from collections.abc import Iterator

from tickline._analysis.explain.bar import clears_bar
from tickline._analysis.explain.diagnosis import Diagnosis, on_lines
from tickline._analysis.explain.lines import lines_of
from tickline._analysis.run import Run
from tickline._analysis.threads.frames import any_frame_is
from tickline._model.samples import ThreadState
from tickline._text.phrases import percent

# Of the run. A pool whose tasks do real work spends a few percent on it.
_SHARE = 0.25
_TRANSPORT = ("multiprocessing/connection.py", "multiprocessing/queues.py")
_PICKLERS = (
    "multiprocessing/reduction.py",
    "loky/backend/reduction.py",
    "cloudpickle/cloudpickle.py",
)


def pickling(run: Run) -> Iterator[Diagnosis]:
    activity, samples = run.activity, run.samples
    dumps = any_frame_is(samples, lambda frame: frame.file.endswith(_PICKLERS))
    sends = dumps | any_frame_is(samples, lambda frame: frame.file.endswith(_TRANSPORT))
    sends &= activity.is_in(ThreadState.RUNNING, ThreadState.CORE)
    times = activity.run_ns * sends * ~run.loading.covers(samples.start)
    cost = int(times.sum())
    if cost < _SHARE * activity.scope.length or not clears_bar(
        run, activity.thread_ns * sends, cost
    ):
        return
    is_own = run.own_tracks[samples.track]
    arguments_ns, results_ns = (
        activity.thread_ns[dumps & sends & x].sum() for x in (is_own, ~is_own)
    )
    what, advice = "results", "Return less, or have the workers write it to files or shared memory."
    if arguments_ns >= results_ns:
        what = "arguments"
        advice = (
            "Give large data to each worker once, through the pool's initializer or a global that "
            "it inherits. Send small tasks in chunks."
        )
    share = percent(cost, activity.scope.length)
    message = (
        f"Pickling data and sending it between processes took {share} of {activity.scope_name}. "
        f"Most of it was the tasks' {what}."
    )
    # The workers have no line of the user's then, so the line is the one that waits for them.
    waiting = activity.time_in(activity.when(sends)) * activity.is_main
    yield on_lines(run, "pickling", share, message, advice, cost, lines_of(run, waiting, cost))


CHECKS = (pickling,)
