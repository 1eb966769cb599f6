"""Real gloo ranks on loopback, one of which is made to come late."""

import pytest

import tickline
from support.recording import python, write_script
from support.traces import note_counts

pytest.importorskip("torch")

RANKS, LATE_RANK, CALLS, ELEMENTS, DELAY_NS = 3, 1, 5, 50_000, 300_000_000
# torch can abort at exit unless destroy_process_group() has joined the threads of gloo. It cannot
# join them if torch.distributed.nn is imported later, since its default arguments keep the group.
JOB = f"""
    import os, sys, time, torch, torch.distributed as dist, torch.distributed.nn
    def work(rank):
        tensor = torch.ones({ELEMENTS})
        dist.barrier()
        for _ in range({CALLS}):
            time.sleep({DELAY_NS / 1e9} * (rank == {LATE_RANK}))
            dist.all_reduce(tensor)
        dist.all_gather([torch.ones({ELEMENTS}) for _ in range({RANKS})], tensor)
    rank = int(os.environ["RANK"])
    dist.init_process_group("gloo", f"file://{{os.getcwd()}}/group", rank=rank, world_size={RANKS})
    if sys.argv[1] == "run":
        work(rank)
    else:
        profiler = __import__(sys.argv[1]).profiler
        with profiler.profile(record_shapes=True) as profile:
            work(rank)
        profile.export_chrome_trace(f"ranks/{{rank}}.json")
    dist.destroy_process_group()
"""
TORCHRUN = [
    *("-m", "torch.distributed.run", "--nproc-per-node", RANKS, "--local-addr", "127.0.0.1"),
    *("--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file", "--rdzv-endpoint", "meet"),
]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}
RUN = ["-m", "tickline", "run", "--calls", "none", "--capture-dir", "ranks"]


def recorded(folder, recorder, *launcher):
    (folder / "ranks").mkdir()
    python(*launcher, *TORCHRUN, write_script(folder, JOB), recorder, cwd=folder, env=LOOPBACK)
    return folder / "ranks"


def check_waits(report):
    rows = {row.rank: row for row in report.collectives if row.name == "all_reduce"}
    late = rows.pop(LATE_RANK)
    assert [row.wait_ns for row in rows.values()] == pytest.approx([CALLS * DELAY_NS] * 2, rel=0.2)
    assert (late.count, late.came_last, late.wait_ns, late.group_size) == (CALLS, CALLS, 0, RANKS)
    assert f"Rank {LATE_RANK} came last" in str(report)
    return late


@pytest.mark.parametrize("recorder", ["run", "tickline", "torch"])
def test_the_delay_shows_as_the_other_ranks_wait(tmp_path, recorder):
    folder = recorded(tmp_path, recorder, *([*RUN, "--shapes"] if recorder == "run" else []))
    for job in (folder, tickline.load(folder)):
        report = tickline.collectives(job)
        late = check_waits(report)
        assert late.bytes == CALLS * 4 * ELEMENTS
        assert late.bus_gb_per_s == pytest.approx(4 / 3 * late.bytes / late.total_ns)
        gathered = {row.bytes for row in report.collectives if row.name == "all_gather"}
        assert gathered == {RANKS * 4 * ELEMENTS}


def test_without_shapes_there_are_waits_but_no_sizes(tmp_path):
    report = tickline.collectives(recorded(tmp_path, "run", *RUN))
    assert check_waits(report).bytes is None
    assert note_counts(report)["collectives_unsized"] == RANKS * (CALLS + 1)
