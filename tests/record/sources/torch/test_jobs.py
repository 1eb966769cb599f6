"""Whole PyTorch programs: ranks, loader workers, and other tools reading what we write."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import pytest

import tickline
from support.budgets import SHARE, make_operators_costly
from support.folders import EXAMPLES
from support.models import torch, training_step
from support.recording import python, run_script, spans, write_script
from tickline._model.operator_inputs import COLLECTIVE_KEYS
from tickline._record.sources.torch.versions import include_folders

TWO_RANKS = """
    import os, sys, time, torch, torch.distributed as dist
    from tickline.profiler import profile, schedule, tensorboard_trace_handler

    def train(rank, folder):
        dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        steps = schedule(wait=0, warmup=2, active=3, repeat=1)
        save = tensorboard_trace_handler(f"{folder}/traces")
        with profile(schedule=steps, on_trace_ready=save, capture_dir=f"{folder}/captures") as prof:
            for _ in range(5):
                time.sleep(0.3 * rank)
                model(torch.ones(4, 8)).sum().backward()
                optimizer.step()
                prof.step()
        dist.destroy_process_group()

    if __name__ == "__main__":
        torch.multiprocessing.start_processes(train, (os.getcwd(),), 2, start_method="fork")
"""

LOADER = """
    import contextlib, sys, time, torch, tickline

    class Slow(torch.utils.data.Dataset):
        def __len__(self):
            return 20

        def __getitem__(self, index):
            with tickline.span("item", index=index):
                time.sleep(0.03)
                return torch.ones(1) * index

    if __name__ == "__main__":
        method, early = sys.argv[1], sys.argv[2] == "True"
        loader = torch.utils.data.DataLoader(
            Slow(), 2, num_workers=2, multiprocessing_context=method, persistent_workers=early
        )
        if early:
            list(loader)
        with tickline.profile(calls="own") as profile, tickline.span("parent"):
            for batch in loader:
                profile.step()
        profile.export_chrome_trace("trace.json")
"""


def test_a_two_rank_job_gives_files_and_captures_that_name_the_straggler(tmp_path):
    run_script(tmp_path, TWO_RANKS, env={"GLOO_SOCKET_IFNAME": "lo"})
    for folder in ("traces", "captures"):
        answer = json.loads(python("-m", "tickline", "steps", tmp_path / folder, "--json").stdout)
        found = [(row["rank"], row["step"]) for row in answer["steps"]]
        assert found == [(rank, step) for rank in (0, 1) for step in (2, 3, 4)]
        assert answer["straggler"]["rank"] == 1
        rows = tickline.summarize(tmp_path / folder).to_dict()["rows"]
        assert [row["count"] for row in rows if row["name"] == "gloo:all_reduce"] == [3, 3]


def test_a_collective_is_exported_with_its_sizes_and_its_group(tmp_path, monkeypatch):
    """gloo does not describe its collectives, so this does it as NCCL's backend does."""
    source = Path(__file__).with_name("collective.cpp")
    folders = [*include_folders(torch), Path(torch.__file__).parent / "lib"]
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    flags = ["-std=c++20", "-shared", "-fPIC", abi, *(f"-isystem{f}" for f in folders[:-1])]
    library = tmp_path / "collective.so"
    link = [f"-L{folders[-1]}", "-ltorch_cpu", "-lc10"]
    subprocess.run(["c++", *flags, source, "-o", library, *link], check=True)

    def described(module):
        with module.profile(record_shapes=True) as profile:
            ctypes.CDLL(library).all_reduce()
        profile.export_chrome_trace(str(tmp_path / "trace.json"))
        events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        return next(event["args"] for event in events if event["name"] == "record_param_comms")

    ours, theirs = described(tickline), described(torch.profiler)
    keys = "Collective name", "In msg nelems", "Out msg nelems", "Group size", "dtype"
    assert [ours[key] for key in keys] == ["allreduce", 6, 6, 4, "Float"]
    for key in theirs.keys() & COLLECTIVE_KEYS:
        assert ours[key] == theirs[key], key

    # While a budget has operators off, there is no such record, and the launch says the same.
    make_operators_costly(monkeypatch)
    with tickline.profile(max_overhead=SHARE) as profile:
        for _ in range(200):
            torch.ones(1)
            ctypes.CDLL(library).all_reduce()
            profile.step()
    stated = [x for x in spans(profile.trace) if "Group size" in x["args"]]
    assert {x["name"] for x in stated} == {"record_param_comms", "nccl:all_reduce"}
    assert [[x["args"][key] for key in keys] for x in stated] == [[ours[key] for key in keys]] * 200


@pytest.mark.parametrize("started_early", [False, True])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers_are_in_the_trace_and_the_wait_is_put_down_to_them(
    tmp_path, method, started_early
):
    (scratch := tmp_path / "tmp").mkdir()
    run_script(tmp_path, LOADER, method, started_early, env={"TMPDIR": scratch})
    trace = tickline.load(tmp_path / "trace.json")
    [parent], items = spans(trace, "parent"), spans(trace, "item")
    assert sorted(item["args"]["index"] for item in items) == list(range(20))
    workers = {item["pid"] for item in items}
    assert (len(workers), parent["pid"] in workers) == (2, False)
    assert len(spans(trace, "Slow.__getitem__ (program.py:8)")) == 20
    assert {span["pid"] for span in spans(trace, "aten::mul")} == workers
    steps = tickline.steps(trace).steps
    assert sum(step.data_wait_ns for step in steps) > 100_000_000
    if started_early:  # otherwise starting the workers takes its share
        assert "Most time went to data wait" in str(tickline.steps(trace))
    assert not list(scratch.glob("tickline-*"))


def test_the_training_example_runs(tmp_path):
    output = python(EXAMPLES / "train_classifier.py", tmp_path).stdout
    assert all(text in output for text in ("decode image", "Self CPU Mem", "Steps: 3-7"))
    trace = tickline.load(next(tmp_path.glob("*.pt.trace.json")))
    assert len(tickline.steps(trace).steps) == 5
    assert spans(trace, "aten::conv2d")
    assert {"torch_profiler_used", "operators_missing"}.isdisjoint(n.code for n in trace.notes)


def test_holistic_trace_analysis_loads_an_export(tmp_path):
    interpreter = os.environ.get("TICKLINE_TEST_HTA_PYTHON")
    if not interpreter:
        pytest.skip("needs a Python with HolisticTraceAnalysis; make test-all installs one")
    step = training_step("transformer")
    save = tickline.tensorboard_trace_handler(tmp_path / "traces")
    schedule = tickline.schedule(wait=0, warmup=1, active=3, repeat=1)
    with tickline.profile(schedule=schedule, on_trace_ready=save, record_shapes=True) as profile:
        profile.add_metadata_json("distributedInfo", '{"rank":3,"world_size":4}')
        for _ in range(4):
            step()
            profile.step()
    source = """
        from hta.trace_analysis import TraceAnalysis
        analysis = TraceAnalysis(trace_dir="traces", include_last_profiler_step=True)
        linear = analysis.t.symbol_table.get_sym_id_map()["aten::linear"]
        print(analysis.get_profiler_steps(), (analysis.t.get_trace(3)["name"] == linear).sum())
    """
    result = python(write_script(tmp_path, source), executable=interpreter, cwd=tmp_path)
    assert (
        result.stdout.splitlines()[-1] == f"[1, 2, 3] {len(spans(profile.trace, 'aten::linear'))}"
    )
