import asyncio
import contextlib
import inspect
import pickle
import time

import pytest

import tickline
from support.recording import counts, record, spans
from tickline import span


@span
def scale(value: int, factor: int = 2) -> int:
    """Multiply."""
    return value * factor


def test_a_decorated_function_keeps_its_signature_docstring_and_identity():
    assert str(inspect.signature(scale)) == "(value: int, factor: int = 2) -> int"
    assert (scale.__name__, scale.__doc__) == ("scale", "Multiply.")
    assert pickle.loads(pickle.dumps(scale)) is scale
    assert scale(3, factor=4) == 12


def test_a_function_decorated_before_the_profile_is_recorded_under_its_name():
    assert counts(record(lambda: scale(1))) == {"scale": 1}


def test_every_sort_of_method_can_be_decorated():
    class Model:
        @span("forward", layer=1)
        def forward(self):
            return self

        @span("build")
        @classmethod
        def build(cls):
            return cls()

        @tickline.record_function("helper")
        @staticmethod
        def helper():
            return 1

        @span
        @property
        def size(self):
            return 2

    with tickline.profile() as profile:
        model = Model.build()
        assert (model.forward(), model.helper(), model.size) == (model, 1, 2)
    names = [span["name"].rpartition("<locals>.")[2] for span in spans(profile.trace)]
    assert names == ["build", "forward", "helper", "Model.size"]
    assert spans(profile.trace, "forward")[0]["args"] == {"layer": 1}


def test_a_class_is_refused_since_it_would_stop_being_one():
    with pytest.raises(TypeError, match="not the class dict"):
        span("a")(dict)


def test_a_coroutine_is_timed_until_it_finishes():
    @span("wait")
    async def wait():
        await asyncio.sleep(0.02)
        return 5

    assert inspect.iscoroutinefunction(wait)
    with tickline.profile() as profile:
        assert asyncio.run(wait()) == 5
    [waited] = spans(profile.trace)
    assert waited["duration_ns"] >= 19_000_000


def assert_active_apart_from_consumer(trace):
    produced, consumed = spans(trace, "produce"), spans(trace, "consume")
    assert (len(produced), len(consumed)) == (4, 3)  # the last resumption yields nothing
    assert all(step["duration_ns"] >= 990_000 for step in produced[:3])
    for before, pause, after in zip(produced, consumed, produced[1:], strict=False):
        assert before["end_ns"] <= pause["start_ns"] <= pause["end_ns"] <= after["start_ns"]


def test_a_generator_is_timed_only_while_it_runs():
    @span("produce")
    def produce():
        for item in range(3):
            time.sleep(0.001)
            yield item

    assert inspect.isgeneratorfunction(produce)
    with tickline.profile() as profile:
        for _ in produce():
            with span("consume"):
                time.sleep(0.01)
    assert_active_apart_from_consumer(profile.trace)


def test_an_async_generator_is_timed_only_while_it_runs():
    @span("produce")
    async def produce():
        for item in range(3):
            await asyncio.sleep(0.0011)
            yield item

    async def main():
        async for _ in produce():
            with span("consume"):
                await asyncio.sleep(0.01)

    assert inspect.isasyncgenfunction(produce)
    assert_active_apart_from_consumer(record(lambda: asyncio.run(main())))


@pytest.mark.parametrize("marker", [span("rows", size=3), tickline.record_function("rows", "3")])
def test_a_generator_counts_once_for_each_call_and_keeps_its_arguments(marker):
    @marker
    def rows():
        yield from range(3)

    @marker
    async def stream():
        yield 1

    async def drain():
        return [row async for row in stream()]

    trace = record(lambda: (list(rows()), list(rows()), asyncio.run(drain())))
    assert counts(trace) == {"rows": 3}
    assert [len(each["args"]) for each in spans(trace)] == [1] * 10


def test_a_generator_still_takes_send_throw_and_close():
    seen = []

    @span
    def echo():
        try:
            seen.append((yield 1))
            yield 2
        except KeyError:
            yield "caught"
            return "result"
        finally:
            seen.append("closed")

    generator = echo()
    assert [next(generator), generator.send("sent"), generator.throw(KeyError())] == [
        1,
        2,
        "caught",
    ]
    with pytest.raises(StopIteration, match="result"):
        next(generator)
    abandoned = echo()
    next(abandoned)
    abandoned.close()
    assert seen == ["sent", "closed", "closed"]


def test_an_async_generator_is_cleaned_up_once_when_the_loop_closes(caplog):
    closed, alive = [], []

    @span
    async def stream():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        alive.append(stream())
        assert await anext(alive[0]) == 1
        async with contextlib.aclosing(stream()) as other:
            await anext(other)

    asyncio.run(main())
    assert (closed, caplog.records) == ([True, True], [])
