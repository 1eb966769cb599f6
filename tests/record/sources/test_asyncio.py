import asyncio
import contextvars
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickline
from support.recording import counts, mark, record, spans


@pytest.fixture
def overlapping():
    """Two tasks hold a span of one name: the first begins first, and ends first."""

    async def hold(begin, end):
        await asyncio.sleep(begin)
        with tickline.span("request"):
            await asyncio.sleep(end - begin)

    async def main():
        first = asyncio.create_task(hold(0, 0.05), name="first")
        await asyncio.gather(first, asyncio.create_task(hold(0.01, 0.08), name="second"))

    return record(lambda: asyncio.run(main()))


def test_spans_across_await_get_their_own_times_and_are_not_each_others_children(overlapping):
    first, second = spans(overlapping)
    assert (first["track"], second["track"]) == ("first", "second")
    assert first["duration_ns"] >= 49_000_000
    assert second["duration_ns"] >= 69_000_000
    assert first["end_ns"] < second["end_ns"]
    [row] = tickline.summarize(overlapping)
    assert (row.count, row.self_ns) == (2, row.total_ns)


def test_each_task_is_a_track_in_perfetto(overlapping, perfetto, tmp_path):
    tickline.export(overlapping, tmp_path / "trace.json")
    query = "SELECT thread_name, dur FROM thread_slice ORDER BY ts"
    [rows] = perfetto(
        tmp_path / "trace.json", f"INCLUDE PERFETTO MODULE slices.with_context; {query}"
    )
    assert [(row["thread_name"], row["dur"]) for row in rows] == [
        (span["track"], span["duration_ns"]) for span in spans(overlapping)
    ]


def test_many_short_tasks_on_several_loops_never_share_a_track():
    async def handle(number):
        with tickline.span("handle", number=number):
            await asyncio.sleep(0)
            contextvars.copy_context().run(mark, "inner")

    async def serve(offset):
        for batch in range(offset, offset + 1000, 10):
            await asyncio.gather(
                *(asyncio.create_task(handle(n), name=f"{n}") for n in range(batch, batch + 10))
            )

    with tickline.profile() as profile, ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda offset: asyncio.run(serve(offset)), (0, 1000)))
    assert (counts(profile.trace), profile.trace.notes) == ({"handle": 2000, "inner": 2000}, [])
    assert all(s["track"] == str(s["args"]["number"]) for s in spans(profile.trace, "handle"))
    assert {s["track"] for s in spans(profile.trace, "inner")} == set(map(str, range(2000)))


@pytest.mark.parametrize("calls", ["none", "all"])
def test_tasks_of_the_class_that_is_written_in_python_have_tracks_too(calls):
    async def handle():
        with tickline.span("handle"):
            await asyncio.sleep(0.001)
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*(asyncio.tasks._PyTask(handle(), name=name) for name in "abc"))

    trace = record(lambda: asyncio.run(main()), calls=calls)
    assert [span["track"] for span in spans(trace, "handle")] == ["a", "b", "c"]
    assert not {"clipped_spans", "unmatched_ends"} & {note.code for note in trace.notes}


def test_callbacks_and_code_around_the_loop_stay_on_the_thread():
    async def main():
        asyncio.current_task().set_name("main")
        asyncio.get_running_loop().call_soon(mark, "callback")
        with pytest.raises(TimeoutError), tickline.span("cancelled"):
            await asyncio.wait_for(asyncio.Event().wait(), 0.01)

    with tickline.profile() as profile, tickline.span("around"):
        asyncio.run(main())
    tracks = {span["name"]: span["track"] for span in spans(profile.trace)}
    assert tracks == {"around": "MainThread", "callback": "MainThread", "cancelled": "main"}
    assert profile.trace.notes == []


def test_a_task_keeps_its_name_from_one_profile_to_the_next():
    async def main():
        asyncio.current_task().set_name("main")
        return [spans(record(lambda: mark("work")))[0]["track"] for _ in range(2)]

    assert asyncio.run(main()) == ["main", "main"]


@pytest.mark.parametrize("started_inside", [False, True])
def test_a_tasks_time_on_the_cpu_leaves_out_the_tasks_that_ran_while_it_waited(started_inside):
    profile = tickline.profile(thread_time=True)

    async def burn(milliseconds):
        until = time.thread_time_ns() + milliseconds * 1_000_000
        while time.thread_time_ns() < until:
            pass

    async def main():
        if started_inside:
            profile.start()
        with tickline.span("waiter"):
            await burn(10)
            await asyncio.create_task(burn(200))
            await burn(10)

    if not started_inside:
        profile.start()
    asyncio.run(main())
    profile.stop()
    [row] = profile.key_averages()
    assert 19_900_000 < row.thread_ns < 200_000_000 < row.total_ns
