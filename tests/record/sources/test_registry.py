import pytest

import tickline
from support.recording import counts, mark
from tickline._record.sources import running
from tickline._record.sources.base import Source
from tickline._record.sources.registry import Entry

STAGES = ["prepare", "warm_up", "start", "set_paused", "flush", "stop"]


@pytest.fixture
def add_source(monkeypatch):
    """Adds a source that logs what it is asked, and fails at one stage."""

    def add(failing=None):
        log = []

        def method(stage):
            def run(self, *arguments):
                log.append(stage)
                if stage == failing:
                    raise OSError("broken")

            return run

        kind = type("Logging", (Source,), {stage: method(stage) for stage in STAGES})
        monkeypatch.setattr(running, "Logging", kind, raising=False)
        entry = Entry("_record.sources.running:Logging", "no log", lambda settings: True)
        monkeypatch.setattr(running, "SOURCES", (*running.SOURCES, entry))
        return log

    return add


def one_cycle():
    with tickline.profile(schedule=tickline.schedule(wait=0, warmup=1, active=1)) as profile:
        profile.step()
        mark("work")
        profile.toggle_collection_dynamic(True, [tickline.ProfilerActivity.CPU])
        profile.snapshot()
    return profile.trace


def test_a_row_in_the_table_is_all_that_a_source_needs(add_source):
    log = add_source()
    assert one_cycle().notes == []
    assert list(dict.fromkeys(log)) == STAGES


@pytest.mark.parametrize("stage", STAGES[2:])
def test_a_failure_becomes_a_note_and_the_source_is_still_stopped(add_source, stage):
    log = add_source(failing=stage)
    trace = one_cycle()
    (note,) = trace.notes
    assert (note.code, note.message.endswith("OSError: broken")) == ("hook_failed", True)
    assert (counts(trace)["work"], log[-1]) == (1, "stop")
