"""Saved traces, baseline files and rules, where every time is known exactly."""

import json
from pathlib import Path

import pytest

import tickline
from support.folders import FIXTURES
from support.traces import (
    TraceBuilder,
    complete,
    kernel_event,
    launch_event,
    write_rank,
    write_trace,
)
from tickline._model.kinds import Kind

VERSION_1 = FIXTURES / "baseline_version_1.json"


def runs(folder, count=5, members=None, **microseconds):
    Path(folder).mkdir()
    for run in range(count):
        events, start = [], 0
        for name, duration in microseconds.items():
            events.append(complete(name, start, duration + run))
            start += duration + run
        write_trace(Path(folder, f"{run}.json"), events, **(members or {}))
    return folder


@pytest.fixture
def old(gate):
    return runs("old", load=9000, parse=1000)


def test_each_verdict_has_its_own_status(gate, old):
    new = runs("new", load=9000, parse=1500)
    assert gate(old, "new/*.json").status == 0
    slower = gate(old, new, "--limit", "parse=20%")
    assert (slower.status, slower.json["verdict"]) == (1, "regression")
    (culprit,) = slower.json["culprits"]
    assert culprit["name"] == "parse"
    assert culprit["interval"][0] < 1.5 < culprit["interval"][1]
    missing = gate("nothing.json", new)
    assert (missing.status, missing.json["verdict"]) == (2, "cannot_compare")
    assert missing.err == "tickline: there is no 'nothing.json'\n"
    assert gate(old, new, "--threshold", "5%").status == 3


def test_one_trace_a_side_decides_only_with_a_stated_drift(gate, old):
    runs("new", load=18000, parse=1000)
    unsure = gate("old/0.json old/0.json", "new/0.json")
    assert (unsure.status, unsure.json["interval"]) == (3, None)
    assert "single_run" in unsure.codes
    assert gate("old/0.json", "new/0.json", "--drift", "5%").status == 1
    assert gate("old/0.json", "old/1.json", "--drift", "5%").status == 0


@pytest.mark.parametrize("flag", ["--limit", "--exact-count", "--exact-bytes"])
def test_a_gated_span_must_be_there(gate, old, flag):
    new = runs("new", load=9000)
    assert gate(old, new, flag, "parse").codes == ["vanished_span"]
    assert gate(old, new, flag, "p*").codes == ["vanished_span"]
    assert gate(old, new, flag, "prase").codes == ["missing_span"]


@pytest.mark.parametrize("code", ["dropped_spans", "a_loss_of_some_later_version"])
def test_a_trace_that_says_it_lost_events_is_refused(gate, old, code):
    notes = [{"code": code, "count": 7, "message": "spans were dropped"}]
    new = runs("new", members={"tickline": {"version": 1, "notes": notes}}, load=9000, parse=1000)
    assert gate(old, new).codes == gate(new, old).codes == [code]
    assert gate(new, None, "--save", "base.json").status == 2


def test_an_empty_or_cut_off_trace_is_no_speed_up(gate, old):
    write_trace(Path("empty.json"), [])
    Path("cut.json").write_text(Path("old/0.json").read_text()[:-20])
    assert gate(old, "empty.json", "--drift", "1%").codes == ["empty"]
    assert gate(old, "cut.json", "--drift", "1%").codes == ["truncated"]
    allowed = gate(old, "cut.json", "--drift", "1%", "--allow", "truncated")
    assert allowed.status == 0
    assert "truncated" in allowed.codes


@pytest.mark.parametrize(
    ("good", "zeroed", "code"), [(45, 0, "launches_without_task"), (45, 5, "unstamped_tasks")]
)
def test_lost_kernels_are_no_speed_up(gate, good, zeroed, code):
    launches = [launch_event(100 + 10 * n, n + 1) for n in range(50)]
    kernels = [kernel_event(105 + 10 * n, 4, n + 1) for n in range(50)]
    write_trace(Path("a.json"), launches + kernels)
    lost = [kernel_event(0, 0, good + n + 1) for n in range(zeroed)]
    write_trace(Path("b.json"), launches + kernels[:good] + lost)
    assert gate("a.json", "a.json", "--drift", "1%").status == 0
    assert gate("a.json", "b.json", "--drift", "1%").codes == [code]


def test_times_from_another_machine_are_refused_but_counts_are_not(gate):
    old = runs("old", members={"machine": {"cpu": "one"}}, load=900)
    new = runs("new", members={"machine": {"cpu": "two"}}, load=900)
    assert gate(old, new).codes == ["other_machine"]
    assert gate(old, new, "--threshold", "off", "--exact-count", "*").status == 0
    assert "machine_unknown" in gate(old, runs("anonymous", load=900)).codes


def test_one_more_call_or_byte_is_a_regression(gate):
    def trace(name, *sizes):
        copies = [
            complete("Memcpy HtoH", n + 1, 1, "host_memcpy", bytes=b) for n, b in enumerate(sizes)
        ]
        return write_trace(Path(name), [complete("step", 0, 50), *copies])

    a, split, bigger = trace("a.json", 8), trace("split.json", 4, 4), trace("bigger.json", 9)
    counts, sizes = ("--exact-count", "Memcpy*"), ("--exact-bytes", "step")
    cases = [(a, split, counts), (a, split, sizes), (a, bigger, counts), (a, bigger, sizes)]
    cases += [(bigger, a, sizes), (f"{a} {split}", split, counts)]
    statuses = [gate(x, y, "--threshold", "off", *flags).status for x, y, flags in cases]
    assert statuses == [1, 0, 0, 1, 0, 3]


def test_allocations_are_gated_where_both_sides_recorded_them(gate):
    def trace(name, *sizes):
        mark = {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": 5}
        marks = [mark | {"args": {"Bytes": size, "Device Id": -1}} for size in sizes]
        return write_trace(Path(name), [complete("step", 0, 50), *marks])

    a, flags = trace("a.json", 64), ("--threshold", "off", "--exact-bytes", "step")
    assert gate(a, a, *flags).status == 0
    assert gate(a, trace("b.json", 64, -64, 64), *flags).status == 1
    assert gate(a, trace("c.json"), *flags).codes == ["allocations_on_one_side"]


def test_a_folder_of_ranks_is_one_run(gate):
    Path("job").mkdir()
    for rank in range(3):
        write_rank(Path("job"), rank, 50)
    assert gate("job", "job", "--drift", "1%").json["rounds"] == 1


def test_names_stay_text_in_markdown_and_on_a_terminal(gate):
    name = "a|b`@team<img>\n\x1b"
    old, new = runs("old", **{name: 1000}), runs("new", **{name: 2000})
    assert "| `` a\\|b`@team<img>\\n\\x1b `` |" in gate(old, new, form=["--markdown"]).out
    assert "a|b`@team<img>\\n\\x1b " in gate(old, new, form=[]).out


def test_a_saved_baseline_gives_the_same_answer_as_its_traces(gate, old):
    new = runs("new", load=9000, parse=4000)
    assert gate(old, None, "--save", "base.json").status == 0
    assert gate("base.json", new).json == gate(old, new).json
    assert '\n        "count": 1,\n' in Path("base.json").read_text()


@pytest.mark.parametrize(("file", "lists_functions"), [("tool.py3", True), ("tool.py", False)])
def test_a_baseline_knows_its_functions_and_an_older_one_is_read_by_their_names(
    gate, file, lists_functions
):
    def trace(path, folder, calls):
        name = f"load ({folder}/{file}:{calls})"
        events = [complete(name, 10 * n, 5, "python_function") for n in range(calls)]
        return write_trace(Path(path), events)

    assert gate(trace("old.json", "/a", 1), None, "--save", "base.json").status == 0
    if not lists_functions:
        document = json.loads(Path("base.json").read_text())
        del document["timed"]["functions"], document["traced"]["functions"]
        Path("base.json").write_text(json.dumps(document))
    rules = "--threshold", "off", "--exact-count", "load"
    (check,) = gate("base.json", trace("new.json", "/b", 2), *rules).json["checks"]
    assert (check["name"], check["baseline"], check["candidate"]) == (f"load (/b/{file})", 1, 2)


def test_a_regression_never_becomes_the_baseline(gate, old):
    assert gate(old, runs("new", load=20000), "--save", "base.json").status == 1
    assert not Path("base.json").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_of_the_baseline_stays_readable(gate, version):
    path = FIXTURES / f"baseline_version_{version}.json"
    answer = gate(path, runs("new", load=9000, parse=4000), "--limit", "parse")
    assert answer.status == 1
    assert [check["baseline"] for check in answer.json["checks"]] == [10_004_000, 1_002_000]


@pytest.mark.parametrize(
    ("old_text", "new_text", "cause"),
    [
        ('"version": 1', '"version": 3', "version 3"),
        ('"runs": 5', '"runs": 4', "a list of 4"),
        ('"count": 1', '"count": -1', "'count'"),
        ('"parse"', '"load"', "'load' twice"),
        ('"machine"', '<<<<<<< HEAD\n"machine"', "line 5"),
    ],
)
def test_a_damaged_baseline_is_refused(gate, old, old_text, new_text, cause):
    Path("base.json").write_text(VERSION_1.read_text().replace(old_text, new_text))
    answer = gate("base.json", old)
    assert answer.status == 2
    assert cause in answer.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_survives_an_editor(gate, old, encoding):
    text = json.dumps(json.loads(VERSION_1.read_text()), sort_keys=True, indent=4)
    Path("base.json").write_text(text, encoding, newline="\r\n")
    assert gate("base.json", old).status == 0


def test_rules_come_from_pyproject_and_flags_override_them(gate, old):
    new = runs("new", load=9000, parse=1500)
    Path("pyproject.toml").write_text('[tool.tickline.gate]\nlimits = { parse = "20%" }')
    assert gate(old, new).status == 1
    assert gate(old, new, "--limit", "load").status == 1
    assert gate(old, new, "--limit", "parse=60%").status == 0
    assert gate(old, new, "--floor", "1ms").status == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[tool.tickline.gate]\ntreshold = "5%"', "did you mean 'threshold'"),
        ("[tool.tickline.gate]\nthreshold = 0.1", "not a percentage"),
        ("[tool.tickline.gate]\nfloor = 2", "not a time"),
        ('[tool.tickline.gate]\nexact-count = "load"', "not a list"),
        ('[tool.tickline.gate]\nthreshold = "off"', "nothing could fail"),
        ("[tool.tickline.gates]", "may hold only"),
        ("[tool", "cannot read"),
    ],
)
def test_a_bad_rule_is_a_one_line_error(gate, old, text, cause):
    Path("pyproject.toml").write_text(text)
    answer = gate(old, old)
    assert (answer.status, answer.err.count("\n")) == (2, 1)
    assert cause in answer.err


def muted_runs(folder, calls, muted):
    Path(folder).mkdir()
    for run in range(5):
        builder = TraceBuilder()
        builder.span("load", 0, 9_000_000 + run, Kind.SCOPE)
        for call in range(calls):
            builder.span("hot (app.py:3)", 1_000_000 * call, 1_000_000 * call + 900_000, Kind.CALL)
        trace = builder.build(metadata={"muted_calls": ["hot (app.py:3)"] * muted})
        tickline.export(trace, Path(folder, f"{run}.json"))
    return folder


@pytest.mark.parametrize("flag", ["--limit", "--exact-count"])
def test_a_partial_count_is_never_compared(gate, flag):
    muted, whole = muted_runs("muted", 2, True), muted_runs("whole", 8, False)
    assert gate(None, muted, "--save", "muted.json").status == 0
    for sides in ((muted, whole), (whole, muted), ("muted.json", whole)):
        for pattern in ("hot", "hot (app.py)", "h*", "*"):
            refused = gate(*sides, flag, pattern)
            assert (refused.status, refused.codes[-1]) == (2, "partial_span")
        skipped = gate(*sides, flag, "*", "--allow", "partial_span")
        assert (skipped.status, "partial_span" in skipped.codes) == (0, True)
    assert gate(muted_runs("fewer", 2, False), whole, flag, "hot").status == 1


@pytest.mark.parametrize("pattern", ["parse", "p*"])
def test_a_limit_on_what_only_the_candidate_has_cannot_be_applied(gate, pattern):
    old, new = runs("old", load=90_000), runs("new", load=90_000, parse=1000)
    refused = gate(old, new, "--limit", pattern)
    assert (refused.status, refused.codes) == (2, ["new_span"])
    assert gate(old, new, "--limit", pattern, "--allow", "new_span").status == 0


def test_a_rule_on_bytes_needs_some_bytes(gate, old):
    for flags in (["load"], ["l*"], ["*", "--threshold", "off"]):
        refused = gate(old, old, "--exact-bytes", *flags)
        assert (refused.status, refused.codes) == (2, ["no_bytes"])
    assert gate(old, old, "--exact-bytes", "*").status == 0


@pytest.mark.parametrize(
    ("code", "flag"),
    [
        ("unrecorded_children", "--exact-count"),
        ("compiled_spans", "--limit"),
        ("unsized_copies", "--exact-bytes"),
    ],
)
def test_a_rule_on_names_does_not_pass_over_work_that_went_unseen(gate, old, code, flag):
    notes = [{"code": code, "count": 1, "message": "unseen"}]
    new = runs("new", members={"tickline": {"version": 1, "notes": notes}}, load=9000, parse=1000)
    assert gate(old, new).status == 0
    assert gate(old, new, flag, "*").codes == [code]
    assert gate(old, new, flag, "*", "--allow", code).status == 0


def nested_runs(folder, *spans):
    Path(folder).mkdir()
    for run in range(5):
        events = [complete(name, start, length + run) for name, start, length in spans]
        write_trace(Path(folder, f"{run}.json"), events)
    return folder


def test_time_that_several_spans_of_a_limit_share_counts_once(gate):
    old = nested_runs("old", ("db.all", 0, 10_000), ("other", 100, 9000), ("db.one", 200, 8000))
    flags = "--threshold", "off", "--limit", "db.*=25%"
    assert gate(old, None, "--save", "base.json", *flags).status == 0
    same = [("db.all", 0, 10_000), ("db.one", 200, 8000)]
    marked_more = nested_runs("marked", *same, ("db.inner", 300, 7000))
    slower = nested_runs("slower", *same, ("db.after", 20_000, 4000))
    for baseline in (old, "base.json"):
        assert gate(baseline, marked_more, *flags).status == 0
        assert gate(baseline, slower, *flags).status == 1


def test_a_span_that_no_longer_recurses_hides_no_slowdown(gate):
    old = nested_runs("old", ("walk", 0, 10_000), ("walk", 100, 9000), ("walk", 200, 8000))
    new = nested_runs("new", ("walk", 0, 20_000))
    assert gate(old, new, "--threshold", "off", "--limit", "walk=25%").status == 1


def test_a_sum_is_limited_against_a_baseline_that_was_saved_without_that_limit(gate):
    new = runs("new", load=9000, parse=1000, price=1000)
    assert gate(VERSION_1, new, "--threshold", "off", "--limit", "p*=25%").status == 1


def test_resumptions_are_never_compared_with_calls(gate):
    def rows():
        yield from range(3)

    with tickline.profile(calls="own") as prof:
        list(rows())
    prof.export_chrome_trace("new.json")
    text = Path("new.json").read_text()
    Path("old.json").write_text(text.replace("marks_resumptions", "x").replace(".resumed", ".x"))
    flags = "--threshold", "off", "--exact-count", "*.rows"
    assert gate("old.json", None, "--save", "base.json").status == 0
    for sides in (("old.json", "new.json"), ("new.json", "old.json"), ("base.json", "new.json")):
        assert gate(*sides, *flags).codes == ["resumptions_counted"]
    assert gate("new.json", None, "--save", "base.json").status == 0
    assert gate("base.json", "new.json", *flags).json["checks"][0]["baseline"] == 1
