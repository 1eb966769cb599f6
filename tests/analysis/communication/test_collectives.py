"""Sizes, bandwidth and waits of collectives, on traces built by hand and on real ones."""

import csv
import io
import json
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.recording import python
from support.traces import complete, kernel_event, launch_event, note_counts, write_trace

KERNEL = "ncclDevKernel_SendRecv(ncclDevComm*)"
MILLION = 10**6
ONE_SPLIT = {"In split size": f"[{MILLION}]", "Out split size": f"[{MILLION}]"}


def nccl(start, end, name="allreduce", elements=MILLION, ranks=(0, 1), **others):
    """A kernel with the arguments that Kineto gives it. Times are microseconds."""
    arguments = {
        "Collective name": name,
        "dtype": "Float",
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "In split size": "[]",
        "Out split size": "[]",
        "Group size": len(ranks),
        "Process Group Name": "0",
        "Process Group Ranks": str(list(ranks)),
    }
    return kernel_event(start, end - start, start + 1, KERNEL, **(arguments | others))


def gloo(start, end, name="all_reduce", elements=MILLION, thread=2):
    shapes = {"Input Dims": [[elements]], "Input type": ["float"]}
    return complete(f"gloo:{name}", start, end - start, "user_annotation", tid=thread, **shapes)


def write_job(folder, *ranks, world=None, **info):
    for rank, events in enumerate(ranks):
        stated = {"rank": rank, "world_size": world or len(ranks), **info}
        write_trace(folder / f"{rank}.json", events, distributedInfo=stated, baseTimeNanoseconds=1)
    return folder


def rows_of(trace):
    return tickline.collectives(trace).to_dict()["collectives"]


def column(trace, key):
    return [row[key] for row in rows_of(trace)]


def loop(make, late, steps=range(4), offset=0):
    """Every 10 ms, a collective that this rank joins `late` and that ends at 4 ms."""
    return [make(offset + 10_000 * n + late, offset + 10_000 * n + 4000) for n in steps]


@pytest.mark.parametrize(
    ("name", "others", "kind", "size", "factor"),
    [
        ("allreduce", {}, "all_reduce", 4, 1.5),
        ("_allgather_base", {"Out msg nelems": 4 * MILLION}, "all_gather", 16, 0.75),
        ("_reduce_scatter_base", {"Out msg nelems": MILLION // 4}, "reduce_scatter", 4, 0.75),
        ("all_to_allv", {"In split size": "[5, 5, 5, 5]"}, "all_to_all", 4, 0.75),
        ("all_to_allv", {"In split size": "[5, 5, 9, 1]"}, "all_to_all", 4, None),
        # The next six are as torch's default backend writes them from 2.15.
        ("all_gather", {"In msg nelems": 4 * MILLION}, "all_gather", 16, 0.75),
        ("allGatherSingleImpl", {"Out msg nelems": 4 * MILLION}, "all_gather", 16, 0.75),
        ("reduceScatterSingleImpl", {"Out msg nelems": MILLION // 4}, "reduce_scatter", 4, 0.75),
        ("allToAllSingleImpl", ONE_SPLIT, "all_to_all", 4, 0.75),
        ("all_to_all_v_single", ONE_SPLIT, "all_to_all", 4, None),
        ("all_to_all", dict.fromkeys(ONE_SPLIT, "[5, 5, 5, 5]"), "all_to_all", 4, 0.75),
        ("broadcast", {"dtype": "BFloat16"}, "broadcast", 2, 1),
        ("novelty", {}, "novelty", 4, None),
    ],
)
def test_the_size_and_the_bus_factor_of_each_kind(load, name, others, kind, size, factor):
    calls = [nccl(start, start + 1000, name, ranks=range(4), **others) for start in (10, 5000)]
    (row,) = rows_of(load(calls))
    assert (row["name"], row["count"], row["total_ns"]) == (kind, 2, 2 * MILLION)
    assert (row["size_bytes"], row["bytes"]) == (size * MILLION, 2 * size * MILLION)
    assert (row["algorithm_gb_per_s"], row["bus_gb_per_s"]) == (size, factor and size * factor)
    assert row["wait_ns"] is None


@pytest.mark.parametrize(("splits", "rate"), [("[5, 5]", 2), ("[9, 1]", None)])
def test_the_operator_has_the_splits_that_the_record_lacks(load, splits, rate):
    values = {"Concrete Inputs": ["", "", "", splits, splits]}
    operator = complete("c10d::alltoall_base_", 0, 9, "cpu_op", **values)
    kernel = nccl(10, 1010, "all_to_all_v_single", **ONE_SPLIT)
    assert column(load([operator, launch_event(2, 11), kernel]), "bus_gb_per_s") == [rate]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("ncclDevKernel_Reduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "reduce"),
        ("ncclKernel_Reduce_RING_LL_Sum_float(ncclWorkElem)", "reduce"),
        ("ncclDevKernel_ReduceScatter_Sum_bf16_RING_LL(ncclDevComm*)", "reduce_scatter"),
        ("ncclDevKernel_AllReduce_Sum_f32_TREE_LL(ncclDevComm*)", "all_reduce"),
        (KERNEL, "unknown"),
    ],
)
def test_a_bare_kernel_is_known_by_its_name(load, name, kind):
    assert column(load([kernel_event(10, 5, 1, name)]), "name") == [kind]


def old_style_gather():
    def host(name, start, category, *shapes):
        inputs = {"Input Dims": list(shapes), "Input type": ["float"] * len(shapes)}
        return complete(name, start, 100 - 2 * start, category, **inputs)

    return [
        host("c10d::_allgather_base_", 0, "cpu_op", [8000], [1000]),
        host("record_param_comms", 1, "cpu_op"),
        host("nccl:_all_gather_base", 2, "user_annotation", [1000]),
        *(launch_event(10 * at, at) for at in (1, 2)),
        *(kernel_event(100 * at, 16, at, KERNEL) for at in (1, 2)),
    ]


def test_an_old_trace_is_sized_by_the_spans_around_the_launch_and_two_kernels_are_one_call(load):
    (row,) = rows_of(load(old_style_gather()))
    assert (row["name"], row["count"], row["bytes"]) == ("all_gather", 1, 32_000)
    assert (row["group_size"], row["bus_gb_per_s"]) == (8, 7 / 8)


def test_the_queue_report_names_a_collective_by_what_it_is(load):
    named = load(old_style_gather())
    bare = load([event for event in old_style_gather() if not event["name"].startswith("nccl:")])
    reports = *map(tickline.queue_depth, (named, bare)), tickline.queue_depth(named, raw=True)
    assert [[row.name for row in report.operators] for report in reports] == [
        ["nccl:_all_gather_base"],
        ["c10d::_allgather_base_"],
        ["record_param_comms"],
    ]


def test_a_collective_whose_kernel_is_missing_is_noted(load):
    report = tickline.collectives(load(old_style_gather()[:3]))
    assert (report.collectives, note_counts(report)) == ([], {"collectives_without_kernel": 1})


@settings(max_examples=30)
@given(
    st.sampled_from([nccl, gloo]),
    st.lists(st.lists(st.integers(0, 3000), min_size=3, max_size=3), min_size=3, max_size=5),
    st.lists(st.sampled_from([0, 7, 10**7]), min_size=3, max_size=3),
)
def test_the_wait_is_the_time_until_the_last_rank_came_whatever_the_clocks(make, lateness, clocks):
    options = {"ranks": range(3)} if make is nccl else {}
    ranks = [
        [
            make(clock + 10_000 * step + late[rank], clock + 10_000 * step + 4000, **options)
            for step, late in enumerate(lateness)
        ]
        for rank, clock in enumerate(clocks)
    ]
    with tempfile.TemporaryDirectory() as folder:
        rows = rows_of(tickline.load(write_job(Path(folder), *ranks)))
    waits = [1000 * sum(max(late) - late[rank] for late in lateness) for rank in range(3)]
    transfer = 1000 * sum(4000 - max(late) for late in lateness)
    assert [(row["wait_ns"], row["transfer_ns"]) for row in rows] == [(x, transfer) for x in waits]
    assert sum(row["caused_wait_ns"] for row in rows) == sum(waits)
    assert rows[0]["bus_gb_per_s"] == pytest.approx(4 / 3 * len(lateness) * 4 * MILLION / transfer)


@pytest.mark.parametrize("seed", range(20))
def test_ranks_that_are_kept_from_their_cpu_as_they_finish_are_still_paired(tmp_path, seed):
    chance = random.Random(seed)
    ranks = [[] for _ in range(chance.randint(3, 8))]
    clocks = [chance.choice([0, 10**7]) for _ in ranks]
    for step in range(0, 70_000, 10_000):
        starts = [step + chance.randrange(3000) for _ in ranks]
        for events, clock, start in zip(ranks, clocks, starts, strict=True):
            end = max(starts) + chance.choice([10, 10, 500, 3000])
            events.append(gloo(clock + start, clock + end))
    assert column(tickline.load(write_job(tmp_path, *ranks)), "paired") == [7] * len(ranks)


@pytest.mark.parametrize("make", [nccl, gloo])
def test_a_folder_a_merged_trace_and_its_export_all_say_who_came_last(tmp_path, make):
    (folder := tmp_path / "job").mkdir()
    report = tickline.collectives(write_job(folder, loop(make, 0), loop(make, 3000)))
    assert [(x.wait_ns, x.came_last) for x in report.ranks] == [(12 * MILLION, 0), (0, 4)]
    assert "Rank 1 came last to 3 of 3 after start-up, and the others waited 9.000ms" in str(report)
    assert (report.notes, list(report.to_pandas()["bus_gb_per_s"])) == ((), [4, 4])
    tickline.export(tickline.load(folder), tmp_path / "merged.json")
    for merged in (tickline.load(folder), tmp_path / "merged.json"):
        assert tickline.collectives(merged).collectives == report.collectives
    printed = python("-m", "tickline", "collectives", folder, "--csv").stdout
    assert [row["wait_ns"] for row in csv.DictReader(io.StringIO(printed))] == ["12000000", "0"]
    assert max(map(len, report._text(50).splitlines())) <= 50


MISMATCHES = {
    "a record is missing": lambda make: loop(make, 3000, range(3)),
    "the sizes differ": lambda make: loop(lambda *times: make(*times, elements=5), 3000),
    "it is a step out of line": lambda make: loop(make, 3000, range(1, 5)),
    "it is from another run": lambda make: [make(n, n + 900) for n in (1, 6000, 47_000, 95_000)],
}


@pytest.mark.parametrize("make", [nccl, gloo])
@pytest.mark.parametrize("mismatch", MISMATCHES)
def test_records_that_do_not_match_are_not_paired(tmp_path, make, mismatch):
    job = tickline.load(write_job(tmp_path, loop(make, 0), MISMATCHES[mismatch](make)))
    assert column(job, "wait_ns") == [None, None]
    assert note_counts(tickline.collectives(job))["collectives_unmatched"] >= 7


def test_one_pair_that_did_not_run_together_is_not_taken_for_a_clock_that_is_off(tmp_path):
    job = write_job(tmp_path, [gloo(0, 4000)], [gloo(90_000, 91_000)])
    assert column(tickline.load(job), "wait_ns") == [None, None]


def test_sequence_numbers_pair_what_they_can(tmp_path):
    def numbered(late, steps):
        return [nccl(10_000 * n + late, 10_000 * n + 4000, Seq=n) for n in steps]

    job = tickline.load(write_job(tmp_path, numbered(0, range(4)), numbered(3000, range(1, 5))))
    assert (column(job, "paired"), column(job, "wait_ns")) == ([3, 3], [9 * MILLION, 0])
    assert note_counts(tickline.collectives(job)) == {"collectives_unmatched": 2}


def test_each_named_group_is_paired_by_itself(tmp_path):
    def rank(late, ranks):
        return loop(lambda *times: nccl(*times, ranks=ranks), late)

    ranks = rank(0, (0, 1)), rank(1000, (0, 1)), rank(3000, (2, 3)), rank(2500, (2, 3))
    job = tickline.load(write_job(tmp_path, *ranks))
    assert column(job, "wait_ns") == [4 * MILLION, 0, 0, 2 * MILLION]


@pytest.mark.parametrize("sign", ["listed", "threads"])
def test_with_signs_of_smaller_groups_an_unnamed_group_is_not_taken_for_the_job(tmp_path, sign):
    def rank(late):
        threads = range(4) if sign == "threads" else [2] * 4
        return [gloo(9000 * n + late, 9000 * n + 4000, thread=x) for n, x in enumerate(threads)]

    groups = {"pg_config": [{"pg_size": 4}, {"pg_size": 2}]} if sign == "listed" else {}
    write_job(tmp_path, *map(rank, (0, 10, 20, 3000)), **groups)
    for job in (tmp_path, tickline.load(tmp_path)):
        assert column(job, "wait_ns") == column(job, "bus_gb_per_s") == [None] * 4


def test_missing_ranks_and_an_assumed_group_are_noted(tmp_path):
    job = tickline.load(write_job(tmp_path, loop(gloo, 0), loop(gloo, 3000), world=8))
    notes = note_counts(tickline.collectives(job))
    assert notes == {"ranks_missing": 6, "collectives_lack_ranks": 8, "group_size_assumed": 8}


def test_two_collectives_that_gloo_starts_in_either_order_are_paired_and_noted(tmp_path):
    early = [gloo(0, 4000, elements=9), gloo(10, 5000, thread=3)]
    late = [gloo(3010, 4000, elements=9), gloo(3000, 5000, thread=3)]
    report = tickline.collectives(tickline.load(write_job(tmp_path, early, late)))
    assert [row.wait_ns for row in report.collectives] == [2_990_000, 3_010_000, 0, 0]
    assert note_counts(report) == {"collectives_overlap": 2}


def test_a_broadcast_has_no_wait(tmp_path):
    ranks = [loop(lambda *times: nccl(*times, "broadcast"), late) for late in (0, 3000)]
    assert column(tickline.load(write_job(tmp_path, *ranks)), "wait_ns") == [None, None]


def test_a_thread_that_finishes_late_has_not_waited(tmp_path):
    quick = [gloo(10_000 * n, 10_000 * n + 100) for n in range(4)]
    slow = [*quick[:3], gloo(30_000, 35_000)]
    assert column(tickline.load(write_job(tmp_path, quick, slow)), "wait_ns") == [0, 0]


JUNK = st.recursive(
    st.none() | st.booleans() | st.sampled_from([-1, 0, 2, 2**70, 0.5, "", "2", "[1", "float"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("pg_size"), inner),
    max_leaves=4,
)
KEYS = [*list(nccl(0, 1)["args"])[3:], "Seq", "Comms Id", "Input Dims", "Input type"]


@settings(max_examples=80)
@given(
    st.dictionaries(st.sampled_from(KEYS), JUNK, max_size=4),
    st.dictionaries(st.sampled_from(["world_size", "pg_config"]), JUNK),
)
def test_damaged_arguments_give_numbers_or_null_and_never_an_error(damage, info):
    ranks = [[*loop(nccl, x), *loop(gloo, x), *old_style_gather()] for x in (200, 3000)]
    for event in [*ranks[0], *ranks[1]]:
        event["args"] |= damage
    with tempfile.TemporaryDirectory() as folder:
        report = tickline.collectives(tickline.load(write_job(Path(folder), *ranks, **info)))
    rows = json.loads(json.dumps(report.to_dict(), allow_nan=False))["collectives"]
    assert sum(row["count"] for row in rows) >= 18
    assert all(0 <= (row["wait_ns"] or 0) <= row["total_ns"] for row in rows)
    assert "Collectives" in str(report)


def test_a_real_trace_with_full_arguments(real_traces):
    trace = tickline.load(real_traces / "cuda-nccl-ns.json.gz")
    spans = trace.to_pandas()
    kernels = spans[(spans.side == "device") & spans.name.str.startswith("ncclKernel")]
    largest = kernels[[args["In msg nelems"] == 6_637_568 for args in kernels.args]]
    rows = rows_of(trace)
    (row,) = (row for row in rows if row["size_bytes"] == 4 * 6_637_568)
    assert sum(row["count"] for row in rows) == len(kernels) == 21
    assert row["bus_gb_per_s"] == pytest.approx(4 * 6_637_568 / largest.duration_ns.mean())
    assert "record_param_comms" not in json.dumps(tickline.queue_depth(trace).to_dict())


def test_a_real_trace_with_only_shapes(real_traces):
    rows = rows_of(real_traces / "cuda-graph-launch.json.gz")
    assert sum(row["count"] for row in rows if row["bytes"]) == 75
    # Its gathers span 8 of the job's 16 ranks, so an all-reduce may span either number.
    assert {row["group_size"] for row in rows if row["name"] == "all_gather"} == {8}
    assert {row["bus_gb_per_s"] for row in rows if row["name"] == "all_reduce"} == {None}


def test_real_ranks_that_were_thinned_are_not_paired(real_traces):
    for job in (real_traces / "ranks", tickline.load(real_traces / "ranks")):
        assert set(column(job, "wait_ns")) == {None}
        notes = tickline.collectives(job).notes
        assert sum(note.count for note in notes if note.code == "collectives_unmatched") == 20
