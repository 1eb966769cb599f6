import gzip

import pytest

import tickline
from support.recording import counts, mark, spans
from support.traces import strict_json
from tickline import ProfilerAction


def train(steps, **options):
    with tickline.profile(**options) as profile:
        for step in range(steps):
            with tickline.span("work", step=step):
                pass
            profile.step()
    return profile


def steps_in(trace):
    return [span["args"]["step"] for span in spans(trace, "work")]


def test_each_cycle_is_handed_over_with_only_its_own_steps():
    cycles = []
    profile = train(
        100,
        schedule=tickline.schedule(wait=0, warmup=1, active=5, repeat=2),
        on_trace_ready=lambda profile: cycles.append(profile.trace),
    )
    assert list(map(steps_in, cycles)) == [[1, 2, 3, 4, 5], [7, 8, 9, 10, 11]]
    assert counts(profile.trace) == {"ProfilerStep*": 5, "work": 5}
    assert "Steps: 7-11\n" in profile.key_averages().table()
    assert next(iter(counts(profile.trace, raw=True))) == "ProfilerStep#7"
    assert (profile.step_num, profile.current_action) == (100, ProfilerAction.NONE)


def test_acc_events_keeps_earlier_cycles_on_one_timeline(tmp_path):
    profile = train(
        100,
        schedule=tickline.schedule(wait=0, warmup=1, active=5, repeat=2),
        on_trace_ready=tickline.tensorboard_trace_handler(tmp_path / "logs", "w", use_gzip=True),
        acc_events=True,
    )
    assert steps_in(profile.trace) == [1, 2, 3, 4, 5, 7, 8, 9, 10, 11]
    assert "Steps: 1-5, 7-11\n" in profile.key_averages().table()
    assert len({span["tid"] for span in spans(profile.trace)}) == 1
    files = sorted((tmp_path / "logs").glob("w.*.pt.trace.json.gz"))
    saved = [strict_json(gzip.decompress(file.read_bytes()))["profiled_steps"] for file in files]
    assert saved == [[1, 2, 3, 4, 5], [7, 8, 9, 10, 11]]


def test_no_warmup_warns_and_then_loses_no_step_between_cycles():
    with pytest.warns(UserWarning, match="warmup=0"):
        schedule = tickline.schedule(wait=0, warmup=0, active=2)
    cycles = []
    train(5, schedule=schedule, on_trace_ready=lambda p: cycles.append(steps_in(p.trace)))
    assert cycles == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("steps", "reason"), [(0, "step() was never called"), (2, "after 2 calls")]
)
def test_a_schedule_that_never_became_active_says_so(steps, reason):
    profile = train(steps, schedule=tickline.schedule(wait=2, warmup=1, active=1))
    assert reason in profile.key_averages().table()


def test_steps_without_a_schedule_add_no_row():
    assert counts(train(3).trace) == {"work": 3}


def test_a_schedule_that_skips_saving_warns():
    actions = [ProfilerAction.RECORD, ProfilerAction.NONE]
    with pytest.warns(tickline.TicklineWarning, match="without a RECORD_AND_SAVE"):
        train(1, schedule=actions.__getitem__, on_trace_ready=pytest.fail)


def test_a_failing_handler_leaves_nothing_recording():
    def fail(profile):
        raise KeyError

    with pytest.raises(KeyError):
        train(9, schedule=tickline.schedule(wait=0, warmup=1, active=1), on_trace_ready=fail)
    with tickline.profile() as profile:
        mark("work")
    assert len(profile.trace) == 1


@pytest.mark.parametrize("bad", [{"wait": -1}, {"active": 0}, {"repeat": -1}, {"skip_first": -1}])
def test_impossible_counts_are_refused_as_torch_refuses_them(bad):
    with pytest.raises(AssertionError, match=f"{next(iter(bad))} must be"):
        tickline.schedule(**{"wait": 1, "warmup": 1, "active": 1, **bad})


def test_a_schedule_must_return_an_action():
    with pytest.raises(ValueError, match="must return a ProfilerAction"):
        tickline.profile(schedule=lambda step: "record")
