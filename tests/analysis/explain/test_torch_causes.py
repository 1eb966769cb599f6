"""Causes in real torch programs, each beside the same program with its fix."""

import gc
import time

import pytest

import tickline
from support.recording import python, write_script

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _no_collections():
    """A full collection of pytest's objects can take longer than all of a test's steps."""
    gc.disable()
    yield
    gc.enable()


def advice_on(code, step, steps=12, **options):
    """What the findings of this code say, or "" if there are none."""
    step()
    with tickline.profile(**options) as profile:
        for _ in range(steps):
            step()
    found = tickline.explain(profile.trace).findings
    return " ".join(f"{x.message} {x.advice}" for x in found if x.code == code)


def mlp(width=512, depth=3):
    return nn.Sequential(*(x for _ in range(depth) for x in (nn.Linear(width, width), nn.Tanh())))


def training(model, optimizer, batch):
    def step():
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()

    return step


@pytest.mark.parametrize("is_fixed", [False, True])
def test_dense_gradients_of_an_embedding(is_fixed):
    words = nn.Embedding(100_000, 32, sparse=is_fixed)
    optimizer = (torch.optim.SparseAdam if is_fixed else torch.optim.Adam)(words.parameters())
    said = advice_on("optimizer", training(words, optimizer, torch.arange(64)))
    assert ("sparse=True" in said) != is_fixed


@pytest.mark.parametrize("is_fixed", [False, True])
def test_an_optimizer_that_updates_one_tensor_at_a_time(is_fixed):
    model = mlp(256, 12)
    optimizer = torch.optim.AdamW(model.parameters(), amsgrad=True, fused=is_fixed)
    said = advice_on("optimizer", training(model, optimizer, torch.ones(2, 256)), 150)
    assert ("fused=True" in said) != is_fixed


@pytest.mark.parametrize("way", ["recording", "no_grad", "frozen", "backward"])
def test_a_graph_that_no_backward_pass_uses(way):
    model, batch = mlp().requires_grad_(way != "frozen"), torch.ones(256, 512)

    def step():
        with torch.set_grad_enabled(way != "no_grad"):
            loss = model(batch).sum()
        if way == "backward":
            loss.backward()

    assert ("no_grad" in advice_on("unused_gradients", step)) == (way == "recording")


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.AdamW])
@pytest.mark.parametrize("way", ["head only", "frozen", "all", "two optimizers"])
def test_gradients_that_no_optimizer_applies(kind, way):
    body, head = mlp().requires_grad_(way != "frozen"), nn.Linear(512, 4)
    model = nn.Sequential(body, head)
    groups = {"all": [model], "two optimizers": [body, head]}.get(way, [head])
    optimizers = [kind(part.parameters(), 1e-4) for part in groups]

    def step():
        model.zero_grad()
        model(torch.ones(256, 512)).sum().backward()
        for optimizer in optimizers:
            optimizer.step()

    assert ("requires_grad_(False)" in advice_on("unused_gradients", step)) == (way == "head only")


@pytest.mark.parametrize("is_on", [True, False])
def test_anomaly_detection(is_on):
    model = mlp(16, 20)
    step = training(model, torch.optim.SGD(model.parameters(), 0.01), torch.ones(4, 16))
    with torch.autograd.set_detect_anomaly(is_on):
        assert bool(advice_on("anomaly_detection", step, sample_hz=500)) == is_on


@pytest.mark.parametrize("kind", [torch.float64, torch.float32])
def test_float64_is_known_from_shapes_and_else_they_are_asked_for(kind):
    model, batch = mlp().to(kind), torch.ones(512, 512, dtype=kind)
    step = training(model, torch.optim.SGD(model.parameters(), 0.01), batch)
    assert bool(advice_on("precision", step, record_shapes=True)) == (kind == torch.float64)
    assert "--shapes" in advice_on("hotspot", step, sample_hz=500)


@pytest.mark.parametrize("rows", [1, 64])
def test_batches_of_one(rows):
    model, batch = mlp(), torch.ones(rows, 512)
    said = advice_on(
        "small_batches", torch.no_grad()(lambda: model(batch)), 200, record_shapes=True
    )
    assert bool(said) == (rows == 1)


def test_a_step_is_split_into_the_phases_that_steps_gives_and_spoken_of_in_the_users_words():
    model = mlp()
    step = training(model, torch.optim.SGD(model.parameters(), 0.01), torch.ones(256, 512))
    with tickline.profile() as profile:
        for _ in range(8):
            step()
    explanation, (steady,) = tickline.explain(profile.trace), tickline.steps(profile.trace).steady
    phases = {x["name"]: x["time_ns"] for x in explanation.to_dict()["phases"]}
    assert (sum(phases.values()), phases["backward"]) == (steady.mean_ns, steady.backward_ns)
    assert ("backward of linear" in str(explanation), "autograd::" in str(explanation)) == (
        True,
        False,
    )


class Rows(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(5):
            time.sleep(0.04)
            yield torch.ones(8)


def test_a_worker_that_keeps_up_saves_the_wait_of_every_epoch():
    model = nn.Linear(8, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(Rows(), **options)
    with tickline.profile(calls="own", executors=True) as profile:
        for _ in range(6):
            for batch in loader:
                training(model, optimizer, batch)()
    (finding,) = (x for x in tickline.explain(profile.trace).findings if x.code == "data_wait")
    assert finding.saving_ns > 0.6 * 30 * 0.04e9


# As in test_launchers.py, nothing may refer to the group at the end, or torch can abort at exit.
RANKS = """
    import contextlib, os, sys, time, torch, torch.distributed as dist, torch.distributed.nn
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    rank = int(not (child := os.fork()))
    dist.init_process_group("gloo", "file://" + os.path.abspath("meet"), rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1024, 2048))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step in range(12):
        for is_last in [False] * 3 * (sys.argv[1] != "imbalance") + [True]:
            skips = sys.argv[1] == "fixed" and not is_last
            with model.no_sync() if skips else contextlib.nullcontext():
                time.sleep(0.15 * (sys.argv[1] == "imbalance" and step % 2 == rank))
                model(torch.ones(2, 1024)).sum().backward()
        optimizer.step()
    del model
    dist.destroy_process_group()
    os.waitpid(child, 0) if child else os._exit(0)
"""


@pytest.mark.parametrize("way", ["frequent_collectives", "imbalance", "fixed"])
def test_ranks_that_reduce_too_often_or_take_turns_at_being_last(tmp_path, way):
    words = "run", "--capture-dir", "capture", write_script(tmp_path, RANKS), way
    python("-m", "tickline", *words, cwd=tmp_path)
    found = {x.code: x for x in tickline.explain(tmp_path / "capture").findings}
    assert ("frequent_collectives" in found) == (way == "frequent_collectives")
    assert way == "fixed" or found[way].lines


@pytest.mark.parametrize("generates", [True, False])
def test_generating_text_is_no_loop_of_tiny_operators(generates):
    x = torch.ones(1, 2, 4)

    def step():
        scores = nn.functional.scaled_dot_product_attention(x, x, x) if generates else x + x
        torch.cat([scores.argmax(-1)] * 2)

    assert bool(advice_on("tiny_operators", step, 2000)) != generates
