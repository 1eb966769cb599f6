import gzip
import os

import pytest

import tickline
from support.recording import counts, mark, record, spans
from support.traces import note_counts, strict_json


def test_only_what_happens_while_running_is_recorded():
    profile = tickline.profile()
    mark("before")
    profile.start()
    mark("during")
    profile.stop()
    mark("after")
    profile.stop()
    assert counts(profile.trace) == {"during": 1}


def test_a_profile_can_be_run_again():
    profile = tickline.profile()
    for name in ("first", "second"):
        with profile:
            mark(name)
        assert counts(profile.trace) == {name: 1}


def test_a_second_start_is_an_error_that_leaves_the_first_alone():
    with tickline.profile() as profile:
        with pytest.raises(tickline.TicklineError, match="already started"):
            profile.start()
        other = tickline.profile(executors=True)
        with pytest.raises(tickline.TicklineError, match="another profile is already recording"):
            other.start()
        other.stop()
        mark("work")
    assert counts(profile.trace) == {"work": 1}


def test_asking_too_early_says_what_to_do():
    profile = tickline.profile()
    with pytest.raises(tickline.TicklineError, match="has not been run"):
        profile.key_averages()
    with profile, pytest.raises(tickline.TicklineError, match=r"still running.*snapshot"):
        profile.key_averages()


def test_an_empty_profile_says_why():
    table = tickline.summarize(record(lambda: None)).table()
    assert "no spans because none began" in table


def test_a_snapshot_does_not_stop_the_recording():
    with tickline.profile() as profile, tickline.span("outer"):
        mark("first")
        early = profile.snapshot()
        mark("second")
    assert counts(early) == {"outer": 1, "first": 1}
    assert note_counts(early)["clipped_spans"] == 1
    assert counts(profile.snapshot()) == {"outer": 1, "first": 1, "second": 1}
    assert profile.trace.notes == []


def test_exporting_is_repeatable_and_takes_nothing_away(tmp_path):
    def save(profile):
        profile.export_chrome_trace(tmp_path / "ready.json")

    with tickline.profile(on_trace_ready=save) as profile:
        mark("work", 10)
    profile.export_chrome_trace(str(tmp_path / "again.json"))
    profile.export_chrome_trace(tmp_path / "again.json.gz")
    first = (tmp_path / "ready.json").read_bytes()
    assert first == (tmp_path / "again.json").read_bytes()
    assert first == gzip.decompress((tmp_path / "again.json.gz").read_bytes())
    assert sum(event["ph"] == "X" for event in strict_json(first)["traceEvents"]) == 10
    assert counts(profile.trace) == {"work": 10}


@pytest.mark.parametrize("path", ["missing/trace.json", ".", "/dev/full"])
def test_an_unwritable_path_raises_and_leaves_the_trace_usable(tmp_path, path):
    with tickline.profile() as profile:
        mark("work")
    with pytest.raises(tickline.TicklineError, match="cannot write") as raised:
        profile.export_chrome_trace(tmp_path / path)
    assert isinstance(raised.value, OSError)
    profile.export_chrome_trace(tmp_path / "trace.json")
    assert os.listdir(tmp_path) == ["trace.json"]


def test_metadata_set_before_during_and_after_all_arrives():
    profile = tickline.profile()
    profile.preset_metadata_json("before", '{"lr": 0.1}')
    with profile:
        profile.add_metadata("during", 'a "quoted" word')
    assert profile.trace.metadata["before"] == {"lr": 0.1}
    profile.add_metadata_json("after", "[1]")
    assert profile.trace.metadata["during"] == 'a "quoted" word'
    assert profile.trace.metadata["after"] == [1]
    with pytest.raises(tickline.TicklineError, match="is not JSON"):
        profile.add_metadata_json("key", "plain")


def test_changing_a_data_frame_leaves_the_trace_as_it_was():
    trace = record(lambda: mark("work"))
    before = spans(trace)
    frame = trace.to_pandas()
    frame.loc[0, "duration_ns"] = -1
    assert spans(trace) == before


@pytest.mark.parametrize("option", [{"calls": "mine"}, {"on_full": "block"}, {"children": "no"}])
def test_a_misspelt_option_lists_the_choices(option):
    with pytest.raises(tickline.TicklineError, match=f"{next(iter(option))} must be .* or "):
        tickline.profile(**option)
