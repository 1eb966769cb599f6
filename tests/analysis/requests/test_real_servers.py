"""FastAPI under uvicorn, and Flask and Django under gunicorn, with problems planted in them.

How close the times and the predictions are is measured by benchmarks/servers.py.
"""

import pytest

import tickline
from support.apps import route_counts, routes_of
from support.serving import PROBLEMS, Server, ask, backend, make_databases, planted_line
from support.traces import note_counts
from tickline._analysis.explain.analysis import Explain
from tickline._analysis.requests.report import RequestsByRoute
from tickline._analysis.run import Run
from tickline._analysis.summary.analysis import Table
from tickline._io.capture import reader
from tickline._io.opening import open_path

for _package in ("django", "fastapi", "flask", "gunicorn", "opentelemetry.sdk", "uvicorn"):
    pytest.importorskip(_package)

STACKS = ["fastapi-asyncio", "fastapi-uvloop", "flask", "django"]


@pytest.fixture
def folder(tmp_path, databases):
    (tmp_path / "shop.db").symlink_to(databases / "shop.db")
    return tmp_path


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    make_databases(folder := tmp_path_factory.mktemp("databases"))
    return folder


@pytest.mark.parametrize(
    ("stack", "clients"),
    [("fastapi-asyncio", 1), ("fastapi-uvloop", 8), ("flask", 8), ("django", 1)],
)
def test_each_planted_problem_is_found_under_attach(folder, stack, clients):
    with backend() as address, Server(stack, folder, LISTEN=1, OTEL=1, BACKEND=address) as server:
        for problem, (path, causes) in PROBLEMS.items():
            if not (line := planted_line(stack, problem)):
                continue
            count, trace = 400 if problem == "rare" else 40, folder / f"{problem}.json"
            with server.attached("-o", trace):
                times = ask(server.port, path, count, clients)
            (route,) = routes_of(trace).values()
            assert (route.count, route.errors) == (count, 0)
            first = tickline.explain(trace).findings[0]
            assert (first.lines[0].file, first.lines[0].line) == line, first
            if causes and not (problem == "blocking" and "fastapi" not in stack):
                assert first.code in causes, first
            assert route.p50_ns <= 2 * max(times)


@pytest.mark.parametrize("stack", STACKS)
def test_run_records_every_request_unaided_and_no_value(folder, stack):
    with Server(stack, folder, ["--capture-dir", "capture"]) as server:
        ask(server.port, "/index/987654321?key=hunter2", 40, 8)
    assert not any(
        secret in path.read_bytes()
        for path in (folder / "capture").iterdir()
        for secret in (b"987654321", b"hunter2")
    )
    found = route_counts(folder / "capture")
    route = "GET /index/{customer}" if "fastapi" in stack else "GET /index/<int:customer>"
    assert (found.pop(route), list(found)) == (40, ["GET /hello"])
    first = tickline.explain(folder / "capture").findings[0]
    assert (first.lines[0].file, first.lines[0].line) == planted_line(stack, "index")
    assert "add an index" in first.advice
    assert route in server.output


@pytest.mark.parametrize("stack", ["fastapi-uvloop", "flask"])
def test_run_keeps_the_slow_requests_of_every_worker(folder, stack):
    with Server(stack, folder, ["--keep-slow", "10ms", "--capture-dir", "kept"]) as server:
        ask(server.port, "/blocking", 6, 2)
    assert route_counts(folder / "kept")["GET /blocking"] == 6
    assert "slower than 10" in server.output or "10ms" in server.output


def test_a_server_gets_the_same_answers_in_slices(folder, monkeypatch):
    with Server("fastapi-asyncio", folder, ["--capture-dir", "capture"], OTEL=1) as server:
        for path in ("/rows", "/awaits", "/blocking"):
            ask(server.port, path, 12, 4)
    opened, analyses = open_path(folder / "capture"), (RequestsByRoute(), Explain(), Table())
    whole = Run(opened.windows(keep_args=True))
    expected = [analysis.answer(whole).to_dict() for analysis in analyses]
    monkeypatch.setattr(reader, "EVENTS_PER_WINDOW", len(whole.spans) // 9)
    sliced = Run(opened.windows(keep_args=True))
    assert sliced.is_sliced
    for analysis, answer in zip(analyses, expected, strict=True):
        assert analysis.answer(sliced).to_dict() == answer, analysis


def test_attach_keeps_the_slow_requests_of_a_masters_workers(folder):
    with Server("flask", folder, LISTEN=1) as server:
        with server.attached("--keep-slow", "10ms", "-o", folder / "kept.json"):
            ask(server.port, "/blocking", 6, 2)
    assert route_counts(folder / "kept.json")["GET /blocking"] == 6
    assert "kept_slow" in note_counts(tickline.load(folder / "kept.json"))
