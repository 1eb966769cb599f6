"""A step is one turn of the loop, however its optimizers are arranged."""

import time

import pytest

import tickline
from support.budgets import SHARE, make_operators_costly
from support.recording import record

torch = pytest.importorskip("torch")

TURNS = 12


def batches(from_loader, rows=None):
    rows = torch.ones(TURNS, 8) if rows is None else rows
    return torch.utils.data.DataLoader(rows) if from_loader else rows[:, None]


def layers():
    return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 1))


def adversaries(from_loader):
    maker, critic = layers()
    first, second = (torch.optim.Adam(x.parameters()) for x in (critic, maker))
    for batch in batches(from_loader):
        critic(maker(batch).detach()).sum().backward()
        first.step()
        critic(maker(batch)).square().sum().backward()
        second.step()


def one_for_each_parameter(from_loader):
    model = layers()
    optimizers = [torch.optim.SGD([x], 0.01) for x in model.parameters()]
    for batch in batches(from_loader):
        model(batch).sum().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()


def updates_in_hooks(from_loader):
    model = layers()
    optimizers = {x: torch.optim.SGD([x], 0.01) for x in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(lambda x: optimizers[x].step())
    for batch in batches(from_loader):
        model(batch).sum().backward()


def line_search(from_loader):
    model = layers()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=6)
    for at, batch in enumerate(batches(from_loader)):

        def closure(batch=batch, target=at % 5):
            optimizer.zero_grad()
            (loss := (model(batch) - target).square().sum()).backward()
            return loss

        optimizer.step(closure)


def overflows(from_loader):
    model, scaler, rows = layers(), torch.amp.GradScaler("cpu"), torch.ones(TURNS, 8)
    rows[[0, 4, 5]] = rows[40::50] = float("inf")
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for batch in batches(from_loader, rows):
        optimizer.zero_grad()
        scaler.scale(model(batch).sum()).backward()
        scaler.step(optimizer)
        scaler.update()


def accumulates_unevenly(from_loader):
    model, loader = layers(), iter(batches(from_loader, torch.ones(3 * TURNS, 8)))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for turn in range(TURNS):
        optimizer.zero_grad()
        for _ in range(2 if turn % 50 in (3, 7) else 1):
            model(next(loader)).sum().backward()
        optimizer.step()


def evaluates_now_and_then(from_loader):
    model = layers()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for turn, batch in enumerate(batches(from_loader)):
        model(batch).sum().backward()
        optimizer.step()
        with torch.no_grad():
            for held_out in batches(True, torch.ones(12, 8)) if turn % 3 == 2 else ():
                model(held_out)


LOOPS = [
    *(adversaries, one_for_each_parameter, updates_in_hooks, line_search),
    *(overflows, accumulates_unevenly, evaluates_now_and_then),
]


@pytest.mark.parametrize("from_loader", [True, False])
@pytest.mark.parametrize("loop", LOOPS)
def test_there_is_one_step_for_each_turn(loop, from_loader):
    report = tickline.steps(record(lambda: loop(from_loader)))
    assert [step.estimated for step in report.steps] == [True] + [False] * (TURNS - 1)
    assert "(estimated)" in str(report)


@pytest.mark.parametrize("from_loader", [True, False])
@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("set_up", [0, 1000])
def test_so_there_is_if_only_some_have_operators(loop, from_loader, set_up, monkeypatch):
    """A long set-up spends the allowance, and only a loader then shows when the loop begins."""
    make_operators_costly(monkeypatch)
    monkeypatch.setitem(globals(), "TURNS", 200)
    with tickline.profile(max_overhead=SHARE) as profile:
        sum([torch.ones(1)] * set_up)
        loop(from_loader)
    steps = tickline.steps(profile.trace).steps
    # Without the first turn's operators, nothing shows that its update was skipped.
    assert TURNS - (loop is overflows and not from_loader) <= len(steps) <= TURNS
    assert 0 < sum(step.detailed for step in steps[50:]) < 100


def test_the_passes_of_a_closure_are_not_the_optimizers_time():
    model = layers()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def closure():
        hidden = model[0](torch.ones(8))
        time.sleep(0.01)
        hidden.register_hook(lambda gradient: time.sleep(0.02))
        model[1](hidden).sum().backward()

    for step in tickline.steps(record(lambda: [optimizer.step(closure) for _ in range(4)])).steps[
        1:
    ]:
        assert step.forward_ns > 10e6
        assert step.backward_ns > 20e6
        assert 0 < step.optimizer_ns <= step.total_ns - step.forward_ns - step.backward_ns
