"""Ranks in subfolders, files that are passed over, and jobs that lack a rank."""

import json
import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.reports import write_job
from support.traces import complete, note_counts, write_rank, write_trace


def put_rank(folder, path, rank, compute_us=40, world=None):
    """A rank of None is stated nowhere in the file."""
    file = folder / path
    file.parent.mkdir(parents=True, exist_ok=True)
    document = json.loads(write_rank(file.parent, rank, compute_us, name=file.name).read_text())
    stated = {"rank": rank, "world_size": world}
    document["distributedInfo"] = {key: value for key, value in stated.items() if value is not None}
    file.write_text(json.dumps(document))


def files_by_rank(report):
    return [(rank.rank, rank.file) for rank in report.ranks]


def message_of(result, code):
    return " ".join(note.message for note in result.notes if note.code == code)


def test_ranks_in_a_subfolder_for_each_node(tmp_path):
    paths = ["trace.json", "node1/trace.json", "node1/b.json", "node2/logs/trace.json"]
    for rank, path in enumerate(paths):
        put_rank(tmp_path, path, rank, 80 if rank == 3 else 40, world=4)
    report = tickline.steps(tmp_path)
    assert files_by_rank(report) == list(enumerate(paths))
    assert str(report).startswith("4 ranks. The straggler is rank 3")
    assert report.notes == []
    assert tickline.steps(tickline.load(tmp_path)).straggler == report.straggler


def test_a_folders_name_can_give_the_rank(tmp_path):
    for rank in (1, 0):
        put_rank(tmp_path, f"rank_{rank}/trace.json", None)
    expected = [(0, "rank_0/trace.json"), (1, "rank_1/trace.json")]
    assert files_by_rank(tickline.steps(tmp_path)) == expected


def test_nodes_that_each_count_their_ranks_from_zero_are_kept_apart(tmp_path):
    paths = [f"node{node}/rank{rank}.json" for node in (2, 10) for rank in (0, 1)]
    for path in paths:
        put_rank(tmp_path, path, None)
    report = tickline.steps(tmp_path)
    assert files_by_rank(report) == list(enumerate(paths))
    assert note_counts(report) == {"ranks_renumbered": 4}


@pytest.mark.parametrize("states_ranks", [True, False])
def test_an_older_run_in_a_subfolder_is_named_and_left_out(tmp_path, states_ranks):
    for rank, name in enumerate(["a.json", "b.json"]):
        for path in (name, f"old/{name}"):
            put_rank(tmp_path, path, rank if states_ranks else None)
    report = tickline.steps(tmp_path)
    assert files_by_rank(report) == [(0, "a.json"), (1, "b.json")]
    for result in (report, tickline.load(tmp_path)):
        assert "'old/a.json', 'old/b.json'" in message_of(result, "passed_over")


def test_links_are_followed_but_never_in_a_circle(tmp_path):
    put_rank(tmp_path, "job/rank0.json", 0)
    put_rank(tmp_path, "elsewhere/rank1.json", 1)
    for name, target in [("node1", "../elsewhere"), ("same", "../elsewhere"), ("up", "..")]:
        os.symlink(target, tmp_path / "job" / name)
    expected = [(0, "rank0.json"), (1, "node1/rank1.json")]
    assert files_by_rank(tickline.steps(tmp_path / "job")) == expected


@pytest.mark.parametrize(
    "name",
    [
        *("rank4.json.xz", "node1/worker.json.zst", "w4.pt.trace.json.tmp", "rank4", "a.pftrace"),
        *("rank4.nsys-rep", ".rank4.json", "node1.tar", "host.xplane.pb", ".old/rank4.json"),
    ],
)
def test_a_file_that_might_be_a_rank_is_named_and_the_verdict_is_withheld(job, name):
    (job / name).parent.mkdir(exist_ok=True)
    (job / name).write_bytes(b"\0")
    report = tickline.steps(job)
    assert f"'{name}'" in message_of(report, "passed_over")
    assert report.to_dict()["straggler"]["partial"] is True
    assert "The straggler is" not in str(report) + str(tickline.steps(tickline.load(job)))


def test_files_that_are_surely_no_rank_get_no_note(job):
    for name in ("rank0.log", "rank0.pt", "README", "._host9.json", "notes.txt"):
        (job / name).write_bytes(b"\0")
    assert tickline.steps(job).notes == []


def test_a_skipped_file_casts_no_doubt_on_a_job_that_is_whole(tmp_path):
    for rank in (0, 1):
        put_rank(tmp_path, f"rank{rank}.json", rank, 40 + 20 * rank, world=2)
    (tmp_path / "backup.zip").touch()
    report = tickline.steps(tmp_path)
    assert "'backup.zip'" in message_of(report, "beside_ranks")
    assert "The straggler is rank 1" in str(report)


@pytest.mark.parametrize("is_merged", [False, True])
def test_no_answer_takes_part_of_a_job_for_all_of_it(tmp_path, is_merged):
    for rank in (0, 1, 4):
        put_rank(tmp_path, f"rank{rank}.json", rank, 80 if rank == 1 else 40, world=8)
    job = tickline.load(tmp_path) if is_merged else tmp_path
    for analysis in (tickline.steps, tickline.explain, tickline.collectives, tickline.summarize):
        result = analysis(job)
        assert note_counts(result)["ranks_missing"] == 5
        assert message_of(result, "ranks_missing").endswith("rank 2-3, 5-7")
        assert "straggler is rank" not in str(result)
        assert "is the straggler" not in str(result)
    assert "slowest of those read is rank 1" in str(tickline.steps(job))


def test_a_rank_that_cannot_be_read_withholds_the_verdict(job):
    (job / "host5.json").write_text("<html>")
    assert "the job's straggler is not known" in str(tickline.steps(job))


def test_a_capture_for_each_node(tmp_path):
    for rank in (0, 1):
        with tickline.profile(capture_dir=tmp_path / f"node{rank}") as profile:
            profile.add_metadata_json("distributedInfo", json.dumps({"rank": rank}))
            with tickline.span(f"work {rank}"):
                pass
    rows = tickline.summarize(tmp_path).to_dict()["rows"]
    assert [(row["rank"], row["name"]) for row in rows] == [(0, "work 0"), (1, "work 1")]


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.integers(0, 5),
        st.tuples(st.sampled_from(["", "a", "b", "a/b"]), st.sampled_from([".json", ".json.xz"])),
        min_size=1,
    )
)
def test_in_any_layout_each_rank_is_read_or_said_to_be_missing(tmp_path_factory, layout):
    folder = tmp_path_factory.mktemp("layout")
    layout[6] = "b", ".json"
    paths = {rank: os.path.join(x[0], f"w{rank}{x[1]}") for rank, x in layout.items()}
    for rank, path in paths.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        info = {"rank": rank, "world_size": 7}
        write_trace(folder / path, [complete("work", 0, 1)], distributedInfo=info)
    trace = tickline.load(folder)
    packed = [path for path in paths.values() if path.endswith(".xz")]
    assert len(trace) == len(paths) - len(packed)
    assert note_counts(trace).get("ranks_missing", 0) == 7 - len(trace)
    assert all(f"'{path}'" in message_of(trace, "passed_over") for path in packed)


@pytest.mark.parametrize(
    ("augment_ms", "expected"), [([50, 51], None), ([50, 56], 1), ([90, 50], 0)]
)
def test_every_command_names_the_same_straggler(tmp_path, augment_ms, expected):
    folder = write_job(tmp_path / "job", augment_ms)
    for source in (folder, tickline.load(folder)):
        found = [x.rank for x in tickline.explain(source).findings if x.code == "straggler"]
        straggler = tickline.steps(source).straggler
        named = re.findall(r"The straggler is rank (\d)", str(tickline.collectives(source)))
        answers = found, [straggler.rank] if straggler else [], list(map(int, named))
        assert answers == ([] if expected is None else [expected],) * 3


def test_too_few_steps_give_neither_a_straggler_nor_an_all_clear(tmp_path):
    for rank, lengths in enumerate([(100, 100, 100), (100, 9000, 9000)]):
        events = [complete(f"ProfilerStep#{at}", 10_000 * at, x) for at, x in enumerate(lengths)]
        write_trace(tmp_path / f"{rank}.json", events, distributedInfo={"rank": rank})
    report = tickline.steps(tmp_path)
    assert report.straggler is None
    assert "No rank was shown to lag consistently. The slowest is rank 1" in str(report)


def test_a_rank_that_only_starts_late_is_no_straggler(tmp_path):
    for rank, ready in enumerate([10, 5000]):
        events = [complete("start", 0, ready), complete("gloo:barrier", ready, 5010 - ready)]
        events += [complete("gloo:all_reduce", 5100 + 100 * at, 10) for at in range(5)]
        write_trace(tmp_path / f"{rank}.json", events, distributedInfo={"rank": rank})
    assert tickline.steps(tmp_path).straggler is None
    assert "came last to" not in str(tickline.collectives(tmp_path))
