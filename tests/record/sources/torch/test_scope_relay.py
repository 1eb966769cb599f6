"""A library that has changed its import must still show in its callers' torch.profiler."""

import asyncio

import pytest

import tickline
from support.models import torch
from support.recording import counts, run_script
from tickline.profiler import record_function


@record_function("decorated")
def library_call():
    with record_function("inner"):
        torch.ones(1)


def parents(profile):
    return {event.name: event.cpu_parent and event.cpu_parent.name for event in profile.events()}


def test_scopes_appear_with_their_operators_inside():
    library_call()
    with torch.profiler.profile() as theirs:
        library_call()
    library_call()
    found = parents(theirs)
    assert [found[name] for name in ("aten::ones", "inner", "decorated")] == [
        "inner",
        "decorated",
        None,
    ]
    assert [row.count for row in theirs.key_averages() if row.key == "inner"] == [1]


def test_with_both_profilers_running_each_sees_a_scope_once():
    with tickline.profile() as ours, torch.profiler.profile() as theirs:
        library_call()
    assert counts(ours.trace)["inner"] == 1
    assert [row.count for row in theirs.key_averages() if row.key == "inner"] == [1]


def test_scopes_that_cross_the_start_or_the_stop_or_raise_do_no_harm():
    early, late = record_function("early").__enter__(), record_function("late")
    with torch.profiler.profile() as theirs:
        early.__exit__(None, None, None)
        with pytest.raises(KeyError), record_function("raises"):
            raise KeyError
        library_call()
        late.__enter__()
    late.__exit__(None, None, None)
    found = parents(theirs)
    assert ("early" in found, found["raises"], found["decorated"]) == (False, None, None)


def test_tasks_that_overlap_each_end_their_own_scope():
    async def request(before, during):
        await asyncio.sleep(before)
        with record_function("request"):
            await asyncio.sleep(during)

    async def serve():
        await asyncio.gather(request(0, 0.1), request(0.01, 0.3))

    with torch.profiler.profile() as theirs:
        asyncio.run(serve())
    first, second = (event.time_range for event in theirs.events() if event.name == "request")
    assert first.start < second.start
    assert first.end < second.end


def test_it_works_when_torchs_profiler_started_before_tickline_was_imported(tmp_path):
    source = """
        import torch
        with torch.profiler.profile() as theirs:
            from tickline.profiler import record_function
            with record_function("scope"):
                pass
        print([row.key for row in theirs.key_averages()])
    """
    assert run_script(tmp_path, source).stdout == "['scope']\n"


def test_args_reach_torchs_profiler_as_an_input():
    with torch.profiler.profile(record_shapes=True) as theirs:
        for scope in (record_function, torch.profiler.record_function):
            with scope("with", "text"), scope("without"):
                pass
    assert [event.input_shapes for event in theirs.events()] == [[[]], []] * 2
