"""Unmodified jobs, launched as people launch them."""

import pytest

import tickline
from support.recording import python, write_script
from support.traces import note_counts

pytest.importorskip("torch")

# torch aborts if one of gloo's threads still holds a Python object as the interpreter exits.
# destroy_process_group() joins those threads, but only if nothing else refers to the group. A model
# does, and so do the default arguments of torch.distributed.nn if it is imported later.
JOB = """
    import os, sys, time, torch, torch.distributed as dist, torch.distributed.nn
    def augment(rank):
        time.sleep(0.1 * (rank == 1))
    def train(rank):
        dist.init_process_group("gloo", f"file://{os.getcwd()}/group", rank=rank, world_size=2)
        time.sleep(1.5 * (rank == 0))
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(8):
            augment(rank)
            model(torch.ones(4, 8)).sum().backward()
            optimizer.step()
        del model
        dist.destroy_process_group()
    if __name__ == "__main__":
        if "RANK" in os.environ:
            train(int(os.environ["RANK"]))
        else:
            torch.multiprocessing.spawn(train, nprocs=2)
"""
RUN = ["-m", "tickline", "run", "--capture-dir", "capture", "--memory", "--shapes", "--modules"]
TORCHRUN = [
    *("-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"),
    *("--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file", "--rdzv-endpoint", "meet"),
]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": 1}


@pytest.mark.parametrize("launch", ["outside torchrun", "inside torchrun", "spawn"])
def test_each_way_of_launching_gives_ranks_that_can_be_compared(tmp_path, launch):
    (tmp_path / "out").mkdir()
    run = [*RUN, "-o", "out/trace.json"]
    words = {"outside torchrun": [*run, *TORCHRUN], "inside torchrun": [*TORCHRUN, *run]}
    said = python(*words.get(launch, run), write_script(tmp_path, JOB), cwd=tmp_path, env=LOOPBACK)

    capture, saved = tmp_path / "capture", tmp_path / "out"
    if launch != "inside torchrun":
        saved /= "trace.json"
        assert "Rank 1 is the straggler" in said.stderr
        assert note_counts(tickline.steps(capture))["launcher_left_out"] >= 1
        assert len(tickline.load(capture)) == len(tickline.load(saved))
    for job in (capture, saved):
        first = tickline.explain(job).findings[0]
        assert (first.code, first.rank, first.names[0].split()[0]) == ("straggler", 1, "augment")
        assert tickline.steps(job).straggler.rank == 1

    assert "module" in [
        row["name"] for row in tickline.summarize(capture, by="module").to_dict()["rows"]
    ]
    assert any(row["shapes"] for row in tickline.summarize(capture, by="shape").to_dict()["rows"])
    assert len(tickline.memory(capture).to_dict()["devices"]) >= 2
