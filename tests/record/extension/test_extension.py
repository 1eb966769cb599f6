import asyncio
import importlib.util
import subprocess
import sysconfig
from pathlib import Path

import pytest

import tickline
from support.recording import counts, mark, on_thread, record, spans
from support.traces import note_counts, rows_by_name, strict_json

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def extension(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    flags = ["-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{tickline.get_include()}"]
    python = ["-isystem", sysconfig.get_path("include")]
    for command in (
        ["cc", "-std=c11", *flags, *python, "-c", HERE / "module.c"],
        ["c++", "-std=c++11", *flags, "-pthread", "-shared", HERE / "workers.cpp", "module.o"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    library = (folder / "a.out").rename(folder / "native_spans.so")
    return importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("native_spans", library)
    )


def test_native_threads_record_without_the_gil(extension, tmp_path):
    with tickline.profile() as profile, tickline.span("python"):
        assert extension.work(2, 1000) is True
    assert counts(profile.trace) == {
        "python": 1,
        "from C": 1,
        "handed over": 2,
        "bad byte \ufffd 0": 1,
        "bad byte \ufffd 1": 1,
        "step": 2000,
    }
    assert profile.trace.notes == []
    assert {span["track"] for span in spans(profile.trace, "step")} == {"native worker"}
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = strict_json((tmp_path / "trace.json").read_bytes())["traceEvents"]
    marks = {event["ph"]: event.get("args") for event in events if event["name"] == "progress"}
    assert marks == {"i": {}, "C": {"value": 0.5}}


def test_a_span_that_ends_on_another_thread_has_a_total_but_takes_no_self_time(extension):
    rows = rows_by_name(tickline.summarize(record(lambda: extension.work(1, 10))))
    assert rows["handed over"]["total_ns"] > rows["step"]["total_ns"]
    assert rows["handed over"]["self_ns"] == 0
    assert rows["from C"]["self_ns"] == rows["from C"]["total_ns"]


def test_static_names_serve_one_profile_after_another_and_none(extension):
    assert extension.work(1, 10) is False
    for others in (0, 5):
        trace = record(lambda: ([mark(f"{n}") for n in range(others)], extension.work(1, 3)))  # noqa: B023
        assert (counts(trace)["step"], counts(trace)["from C"]) == (3, 1)


def test_native_spans_follow_the_asyncio_task_that_called_them(extension):
    async def job():
        with tickline.span("job"):
            await asyncio.sleep(0)
            extension.work(0, 0)

    async def main():
        await asyncio.gather(*(asyncio.create_task(job(), name=name) for name in "ab"))

    trace = record(lambda: asyncio.run(main()))
    assert [span["track"] for span in spans(trace, "from C")] == ["a", "b"]


def test_a_span_whose_end_on_another_thread_was_overwritten_is_left_out_not_stretched(extension):
    def work():
        extension.work(1, 0)
        on_thread(mark, "flood", 20_000)

    trace = record(work, max_bytes=1 << 16, on_full="overwrite")
    assert ("from C" in counts(trace), "handed over" in counts(trace)) == (True, False)
    assert note_counts(trace) == {"overwritten_spans": 20_002 - len(trace), "endless_spans": 1}
