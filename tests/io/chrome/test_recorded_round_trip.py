"""Real recordings, exported and read back."""

import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickline
from support.traces import answers_of, note_counts


async def fetch():
    with tickline.span("fetch"):
        await asyncio.sleep(0.001)


async def fetch_both():
    await asyncio.gather(fetch(), fetch())


def one_step(pool):
    with tickline.span("load", bytes=3, loss=float("nan")), tickline.memcpy("HtoH", nbytes=4096):
        data = bytes(4096)
    with tickline.record_function("hash"), tickline.record_function("hash"):
        list(pool.map(hashlib.sha256, [data] * 6))
    with tickline.dequeue(tickline.enqueue("décodé"), "resize"):
        tickline.counter("tokens", 7)
    asyncio.run(fetch_both())


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_recording_reads_back_with_equal_tables_queues_and_steps(tmp_path, scheduled):
    schedule = tickline.schedule(wait=0, warmup=1, active=3, repeat=1) if scheduled else None
    with tickline.profile(executors=True, schedule=schedule) as prof, ThreadPoolExecutor(2) as pool:
        for _ in range(4):
            one_step(pool)
            prof.step()
    prof.export_chrome_trace(tmp_path / "t.json.gz")
    again = tickline.load(tmp_path / "t.json.gz")

    assert answers_of(again) == answers_of(prof.trace)
    assert note_counts(again) == note_counts(prof.trace)
    assert tickline.steps(again).to_dict() == tickline.steps(prof.trace).to_dict()
    numbers = [1, 2, 3] if scheduled else [0, 1, 2, 3]
    assert [step.step for step in tickline.steps(again).steps] == numbers
    tasks = sorted(queue.tasks for queue in tickline.queue_depth(again).queues)
    assert tasks == [len(numbers), 6 * len(numbers)]
