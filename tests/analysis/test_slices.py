"""Size changes no answer: a run that is read in slices gets the answers that it gets read whole."""

import random

import pytest

import tickline
from support.many_names import random_trace
from support.recording import mark, on_thread, python, record, write_script
from tickline._analysis.communication.analysis import Collectives
from tickline._analysis.copies import Copies
from tickline._analysis.explain.analysis import Explain
from tickline._analysis.memory.report import Memory
from tickline._analysis.queues.analysis import Queues
from tickline._analysis.replay.analysis import WhatIf
from tickline._analysis.run import Run
from tickline._analysis.steps.analysis import Steps
from tickline._analysis.summary.analysis import Table
from tickline._io.capture import reader
from tickline._io.opening import open_path
from tickline._model.trace import timeline_of
from tickline._model.windows import InMemory
from tickline._report.analyses import Analyses
from tickline._report.limits import Limits
from tickline._report.view import view_of

TOTALS = [
    *(Table(by=by) for by in ("name", "module", "shape", "kernel", "line")),
    *(Table(raw=True), Queues(), Copies(), Memory(), Collectives()),
]

THREADS = """
    import queue, threading, time, tickline
    def tick(): pass
    def parse():
        for _ in range(200): tick()
        time.sleep(0.002)
    def serve(items):
        while items.get():
            with tickline.record_function("item"), tickline.record_function("item"): parse()
    def idle(): threading.Event().wait()
    threading.Thread(target=idle, daemon=True).start()
    items = queue.Queue(2)
    threads = [threading.Thread(target=serve, args=[items]) for _ in range(3)]
    for thread in threads: thread.start()
    for item in [True] * 60 + [False] * 3: items.put(item)
    for thread in threads: thread.join()
"""
POOL = """
    import time
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    def tick(): pass
    def fetch(_):
        for _ in range(100): tick()
        time.sleep(0.01)
    def main():
        with ThreadPoolExecutor(1) as pool: list(pool.map(fetch, range(60)))
        with ProcessPoolExecutor(2) as pool: list(pool.map(fetch, range(4)))
    if __name__ == "__main__": main()
"""
ASYNCIO = """
    import asyncio, time
    def tick(): pass
    def query():
        for _ in range(20): tick()
        time.sleep(0.015)
    async def handle():
        for _ in range(4):
            await asyncio.sleep(0)
            query()
    async def main(): await asyncio.gather(*(handle() for _ in range(10)))
    asyncio.run(main())
"""
TRAINING = """
    import time, torch
    from torch.utils.checkpoint import checkpoint
    class Rows(torch.utils.data.Dataset):
        def __len__(self): return 12
        def __getitem__(self, index):
            time.sleep(0.02)
            return torch.ones(8)
    layers = [torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)) for _ in range(2)]
    model, kept = torch.nn.Sequential(*layers), []
    optimizer = torch.optim.Adam(model.parameters())
    def train(finish=lambda: None):
        for batch in torch.utils.data.DataLoader(Rows()):
            optimizer.zero_grad()
            checkpoint(model, batch, use_reentrant=False).sum().backward()
            kept.append(torch.empty(1 << 18))
            finish()
            optimizer.step()
"""
# As in test_launchers.py, nothing may refer to the group at the end, or torch can abort at exit.
RANKS = f"""{TRAINING}
    import os, torch.distributed as dist, torch.distributed.nn
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    rank = int(not (child := os.fork()))
    dist.init_process_group("gloo", "file://" + os.path.abspath("meet"), rank=rank, world_size=2)
    def meet():
        time.sleep(0.05 * rank)
        dist.all_reduce(torch.ones(8))
    train(meet)
    dist.destroy_process_group()
    os.waitpid(child, 0) if child else os._exit(0)
"""
WITH_TORCH = "--memory", "--shapes", "--modules"
# Each with its options, and a finding that it must get.
PROGRAMS = {
    "threads": (THREADS, [], "hotspot"),
    "pool": (POOL, [], "queue_backlog"),
    "asyncio": (ASYNCIO, [], "event_loop_blocked"),
    "training": (f"{TRAINING}\n    train()", WITH_TORCH, "data_wait"),
    "ranks": (RANKS, WITH_TORCH, "straggler"),
}


def approximately(value):
    """Rates are quotients of sums, and may differ in their last digits."""
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value) if isinstance(value, float) else value


def assert_same_totals(sliced, whole):
    assert sliced.is_sliced
    steps = [step.step for step in Steps().answer(whole).steps]
    for analysis in [*TOTALS, *(Table(step=step) for step in steps[1:2])]:
        expected = approximately(analysis.answer(whole).to_dict())
        assert analysis.answer(sliced).to_dict() == expected, analysis


def findings_of(run):
    """A saving is replayed a slice at a time, and so is compared apart.

    On a busy machine that saving also decides whether `too_few_cores` is given, so it is left out.
    It also decides whose figures are quoted for a problem that all ranks have.
    """
    is_job = len(run.by_rank()) > 1

    def key(x):
        message = None if is_job and x.rank is None else x.message
        return x.code, message, tuple(x.names), x.step, x.rank

    found = [x for x in Explain().answer(run).findings if x.code != "too_few_cores"]
    return {key(x): x.saving_ns or 0 for x in found}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_real_program_gets_the_same_answers_in_slices_of_any_size(tmp_path, monkeypatch, name):
    source, options, code = PROGRAMS[name]
    if "torch" in source:
        pytest.importorskip("torch")
    words = "run", "--max-overhead", "off", "--capture-dir", "capture", *options
    python("-m", "tickline", *words, write_script(tmp_path, source), cwd=tmp_path)
    opened = open_path(tmp_path / "capture")
    whole = Run(opened.windows(keep_args=True))
    assert not whole.is_sliced
    expected = findings_of(whole)
    assert code in {finding[0] for finding in expected}
    events, choose = len(whole.spans) + len(whole.outline.marks), random.Random(name)

    monkeypatch.setattr(reader.CapturedProfile, "read", None)
    for slices in (choose.randint(2, 4), choose.randint(5, 10), choose.randint(30, 60)):
        monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", events // slices)
        sliced = Run(opened.windows(keep_args=True))
        assert_same_totals(sliced, whole)
        if slices > 10 and whole.loops:
            continue  # its steps are cut, which the phases of a step do not survive
        assert Steps().answer(sliced).to_dict() == Steps().answer(whole).to_dict()
        # A slice that has few of a pool's tasks cannot show what more workers would save.
        found = {key: saving or expected.get(key) for key, saving in findings_of(sliced).items()}
        assert found == pytest.approx(expected, rel=0.3)
        predictions = [WhatIf().answer(run) for run in (sliced, whole)]
        assert len({(x.baseline_ns, x.predicted_ns, *x.steps) for x in predictions}) == 1


def test_thread_times_add_up_the_same_in_slices(tmp_path, monkeypatch):
    def work():
        with tickline.span("outer"):
            for _ in range(20):
                with tickline.span("inner"):
                    mark("leaf", 50)

    record(lambda: (work(), on_thread(work)), capture_dir=tmp_path, thread_time=True)
    expected = tickline.summarize(tmp_path).to_dict()
    monkeypatch.setattr(reader.CapturedProfile, "read", None)
    monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", 130)
    assert tickline.summarize(tmp_path).to_dict() == expected
    assert all(row["thread_ns"] for row in expected["rows"])


def cut_at_random(trace, seed, slices):
    timeline, choose = timeline_of(trace), random.Random(seed)
    starts = [*timeline.spans.start.tolist(), 0]
    cuts = sorted({choose.choice(starts) + choose.randrange(2) for _ in range(slices)})
    return Run(InMemory(timeline, cuts))


@pytest.mark.parametrize("seed", range(60))
def test_spans_that_cross_tie_and_fold_add_up_the_same_in_slices(seed):
    trace = random_trace(seed)
    for raw in (False, True):
        found, expected = (
            sorted(Table(raw).answer(run).to_dict()["rows"], key=repr)
            for run in (cut_at_random(trace, seed, 5), Run.of(trace))
        )
        assert found == expected


@pytest.mark.parametrize("name", ["cuda-large", "cuda-h100-bert"])
def test_a_devices_work_gets_the_same_answers_in_slices(real_traces, name):
    trace = tickline.load(real_traces / f"{name}.json.gz")
    sliced, whole = cut_at_random(trace, name, 6), Run.of(trace)
    assert_same_totals(sliced, whole)
    assert findings_of(sliced).keys() == findings_of(whole).keys()


def test_a_page_draws_every_span_once_in_slices(tmp_path):
    python("-m", "tickline", "run", "-o", "t.json", write_script(tmp_path, THREADS), cwd=tmp_path)
    trace = tickline.load(tmp_path / "t.json")
    sliced, whole = (
        view_of(Analyses(run), Limits()) for run in (cut_at_random(trace, 0, 9), Run.of(trace))
    )

    def drawn(view):
        boxes, (flame,) = view.drawings["timeline"], view.drawings["flames"]
        names = (boxes["names"][at] for at in boxes["name"])
        frames = zip(
            (flame["names"][at] for at in flame["name"]),
            flame["total"],
            flame["count"],
            strict=True,
        )
        return sorted(
            zip(boxes["lane"], boxes["depth"], boxes["duration"], names, strict=True)
        ), sorted(frames)

    assert drawn(sliced) == drawn(whole)
    assert list(map(repr, sliced.rows)) == list(map(repr, whole.rows))
