"""`keep_slow`, which saves only the stretch around each slow request or step."""

import contextvars
import gzip
import json
import shutil
import time

import pytest

import tickline
from support.apps import call_wsgi, route_counts
from support.folders import FIXTURES
from support.recording import on_thread, python, record, run_script, write_script
from support.traces import note_counts, rows_by_name
from tickline._cli.main import main

# A request that does nothing stays under this even on a busy machine.
THRESHOLD, SLOW = "150ms", 0.2


@tickline.wsgi
def app(environ, start_response):
    environ["tickline.route"] = environ["PATH_INFO"]
    with tickline.span("look up"):
        time.sleep(environ.get("seconds", 0))
    start_response("200 OK", [])
    return [b""]


def ask(path, count=1, seconds=0):
    for _ in range(count):
        call_wsgi(app, path, seconds=seconds)


def two_incidents():
    ask("/early", 50)
    time.sleep(SLOW)
    ask("/before", 10)
    ask("/slow", 2, SLOW)
    time.sleep(0.1)


@pytest.fixture(scope="module")
def incidents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept") / "incidents"
    record(two_incidents, keep_slow=THRESHOLD, capture_dir=folder, sample_hz=200)
    return folder


@pytest.fixture(scope="module")
def no_incidents(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    record(lambda: ask("/quick", 50), keep_slow="1000s", capture_dir=folder, sample_hz=200)
    return folder


def test_a_slow_request_is_kept_once_and_whole_and_what_is_far_from_it_is_not(incidents):
    found = route_counts(incidents)
    assert found["GET /slow"] == 2
    assert "GET /early" not in found
    rows = rows_by_name(tickline.summarize(incidents))
    assert rows["look up"]["count"] == sum(found.values())
    assert rows["look up"]["total_ns"] >= 2 * SLOW * 1e9
    assert note_counts(tickline.load(incidents))["kept_slow"] == 2


def test_explain_names_the_line_and_predicts_nothing_of_the_usual_request(incidents):
    first = tickline.explain(incidents).findings[0]
    assert (first.route, first.lines[0].callee) == ("GET /slow", "sleep")
    assert first.predicted_ns is None


def test_a_run_with_nothing_slow_says_so(no_incidents):
    assert route_counts(no_incidents) == {}
    assert "nothing_slow" in note_counts(tickline.requests(no_incidents))
    assert sum(path.stat().st_size for path in no_incidents.iterdir()) < 100_000


@pytest.mark.parametrize("folder", ["incidents", "no_incidents"])
@pytest.mark.parametrize(
    "command",
    [
        *("requests @", "explain @", "table @", "table --by line @", "steps @", "whatif @"),
        *(
            "queue @",
            "copies @",
            "memory @",
            "diff @ @",
            "export @ -o t.json",
            "report @ -o t.html",
        ),
    ],
)
def test_every_command_reads_the_folder(request, capsys, monkeypatch, tmp_path, folder, command):
    monkeypatch.chdir(tmp_path)
    path = str(request.getfixturevalue(folder))
    assert not main([word.replace("@", path) for word in command.split()])
    said = "".join(capsys.readouterr())
    assert ("took over 150ms" if folder == "incidents" else "nothing was kept") in said


def test_an_export_is_still_known_to_be_of_kept_stretches(incidents, tmp_path):
    tickline.export(tickline.load(incidents), tmp_path / "trace.json")
    assert str(tickline.explain(tmp_path / "trace.json")) == str(tickline.explain(incidents))


def test_saves_are_bounded_in_rate_and_those_passed_over_are_counted(tmp_path):
    began = time.monotonic()
    with tickline.profile(keep_slow="1ms", capture_dir=tmp_path):
        for _ in range(40):
            ask("/slow", 1, 0.002)
            time.sleep(0.03)
    allowed = 10 + (time.monotonic() - began) / 6
    notes = note_counts(tickline.load(tmp_path))
    assert notes["kept_slow"] + notes.get("slow_passed_over", 0) == 40
    assert len(list(tmp_path.glob("*.tickline"))) - 1 <= allowed


def test_a_long_request_is_whole_although_shorter_ones_were_saved_meanwhile(tmp_path):
    def shorter_ones():
        for _ in range(3):
            ask("/short", 1, 0.02)
            time.sleep(0.08)

    @tickline.wsgi
    def long(environ, start_response):
        with tickline.span("whole"):
            on_thread(lambda: contextvars.Context().run(shorter_ones))
        start_response("200 OK", [])
        return [b""]

    record(lambda: call_wsgi(long), keep_slow="10ms", capture_dir=tmp_path)
    assert route_counts(tmp_path) == {"GET (no route)": 1, "GET /short": 3}
    assert rows_by_name(tickline.summarize(tmp_path))["whole"]["total_ns"] >= 300_000_000


def test_a_full_folder_takes_no_more_and_loses_nothing(tmp_path):
    (earlier := tmp_path / "earlier.tickline").write_bytes(bytes(4 << 20))
    record(lambda: ask("/slow", 3, 0.01), keep_slow="1ms", capture_dir=tmp_path, max_bytes=1 << 20)
    assert earlier.stat().st_size == 4 << 20
    (tally,) = tmp_path.glob("*.slow")
    assert json.loads(tally.read_text()) == {"saved": 0, "passed_over": 3}


def test_the_program_goes_on_if_the_folder_is_removed(tmp_path):
    with tickline.profile(keep_slow="1ms", capture_dir=tmp_path / "gone") as profile:
        shutil.rmtree(tmp_path / "gone")
        ask("/slow", 2, 0.03)
    assert route_counts(profile.trace) == {"GET /slow": 2}


def test_a_request_that_outlasts_the_ring_keeps_its_latency_and_is_noted(tmp_path):
    @tickline.wsgi
    def busy(environ, start_response):
        time.sleep(0.05)
        for _ in range(200_000):
            with tickline.span("row"):
                pass
        start_response("200 OK", [])
        return [b""]

    record(lambda: call_wsgi(busy), keep_slow="10ms", capture_dir=tmp_path, max_bytes=1 << 20)
    report = tickline.requests(tmp_path)
    assert report.requests[0].max_ns >= 50_000_000
    assert "kept_in_part" in note_counts(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_slow": 200}, "a time with a unit"),
        ({"keep_slow": "200"}, "is not a time"),
        ({"keep_slow": "0ms"}, "above 0"),
        ({"capture_dir": None}, "needs a capture_dir"),
        ({"capture_dir": "/dev/null/incidents"}, "cannot save into"),
        ({"schedule": lambda step: None}, "leave out the schedule"),
    ],
)
def test_bad_settings_are_refused(tmp_path, options, message):
    with pytest.raises(tickline.TicklineError, match=message):
        record(list, **{"keep_slow": "200ms", "capture_dir": tmp_path, **options})


MARKED_STEPS = """
    import time, tickline

    def save_checkpoint():
        time.sleep(0.4)

    with tickline.profile(keep_slow="200ms", capture_dir="kept", sample_hz=200) as profile:
        for step in range(100):
            time.sleep(0.02)
            if step == 70:
                save_checkpoint()
            profile.step()
"""
TORCH_STEPS = """
    import time, torch

    def save_checkpoint():
        time.sleep(0.4)

    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters())
    for step in range(100):
        time.sleep(0.02)
        model(torch.ones(4)).sum().backward()
        if step == 70:
            save_checkpoint()
        optimizer.step()
"""


@pytest.mark.parametrize("source", [MARKED_STEPS, TORCH_STEPS], ids=["marked", "torch"])
def test_a_jobs_rare_slow_step_is_kept_and_explained(tmp_path, source):
    if source is MARKED_STEPS:
        run_script(tmp_path, source)
    else:
        pytest.importorskip("torch")
        words = "-m", "tickline", "run", "--keep-slow", "200ms", "--capture-dir", "kept"
        python(*words, write_script(tmp_path, source), cwd=tmp_path)
    steps = tickline.steps(tmp_path / "kept").steps
    assert 4 <= len(steps) < 100
    assert max(step.total_ns for step in steps) >= 400_000_000
    first = tickline.explain(tmp_path / "kept").findings[0]
    assert (first.code, first.lines[0].function) == ("slow_step", "save_checkpoint")
    assert first.saving_ns is None


def test_the_gate_refuses_a_kept_folder(incidents, capsys):
    assert main(["gate", "--baseline", str(incidents), "--candidate", str(incidents)]) == 2
    assert "allow kept_slow" in capsys.readouterr().err


def test_a_stored_folder_still_opens(tmp_path):
    for packed in (FIXTURES / "capture-v3-kept").iterdir():
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    report = tickline.requests(tmp_path)
    (route,), (slow,) = report.requests, report.slow
    assert (route.name, route.count, route.errors) == ("GET /items/{id}", 36, 1)
    assert (route.p50_ns, route.max_ns) == (1_098_147, 50_377_026)
    assert "50ms at app.py:4 (sleep)" in slow.message
    assert note_counts(report) == {"kept_slow": 1}
    assert (
        rows_by_name(tickline.summarize(tmp_path))["look_up (app.py:3)"]["elapsed_ns"] == 88_150_080
    )
