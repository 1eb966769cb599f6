"""The same work under torch.profiler and under tickline.profiler must give the same answers."""

import inspect
import itertools
import re
import warnings

import pytest

import tickline
from support.models import MODELS, torch, training_step
from tickline import profiler

_ExperimentalConfig = torch._C._profiler._ExperimentalConfig

EVERYTHING = {"record_shapes": True, "profile_memory": True, "with_flops": True}
EXACT = ("count", "flops", "cpu_memory_usage", "self_cpu_memory_usage", "is_user_annotation")


def profiled(module, model, **options):
    step = training_step(model, module.record_function)
    with module.profile(activities=[module.ProfilerActivity.CPU], **options) as profile:
        for _ in range(2):
            step()
            profile.step()
    return profile


@pytest.fixture(scope="module", params=MODELS)
def both(request):
    return [profiled(module, request.param, **EVERYTHING) for module in (profiler, torch.profiler)]


def exact_figures(rows):
    return {
        (row.key, str(row.input_shapes), row.overload_name): [getattr(row, key) for key in EXACT]
        for row in rows
    }


@pytest.mark.parametrize("by_shape", [False, True])
def test_names_counts_shapes_flops_and_bytes_are_the_same(both, by_shape):
    ours, theirs = (exact_figures(p.key_averages(group_by_input_shape=by_shape)) for p in both)
    assert ours == theirs
    assert any(figures[1] for figures in ours.values())
    assert any(figures[2] for figures in ours.values())


@pytest.mark.parametrize("model", MODELS)
def test_names_and_counts_are_the_same_with_no_option_and_in_the_same_order(model):
    ours, theirs = (profiled(m, model).key_averages() for m in (profiler, torch.profiler))
    assert [(row.key, row.count) for row in ours] == [(row.key, row.count) for row in theirs]


def without_times(table):
    return re.sub(r" *\d+\.\d+(us|ms|s|%)", "<>", table).splitlines()


@pytest.mark.parametrize("by_shape", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sort_by": "count", "row_limit": 7, "header": "Run", "time_unit": "ms"},
        {"row_limit": -1, "max_name_column_width": None, "max_shapes_column_width": 20},
    ],
)
def test_tables_differ_only_in_their_times(both, by_shape, options):
    ours, theirs = (p.key_averages(group_by_input_shape=by_shape).table(**options) for p in both)
    # Where torch cuts two names to the same text, we show how they differ.
    ours, theirs = (re.sub(r"(?m)^(.{26})(?=.{0,26}\.\.\.).{29}", r"\1", t) for t in (ours, theirs))
    assert without_times(ours) == without_times(theirs)


def test_events_have_the_same_tree_and_the_same_inputs(both):
    def outline(events):
        return [
            (
                event.name,
                event.cpu_parent and event.cpu_parent.name,
                [child.name for child in event.cpu_children],
                (event.input_shapes, event.input_dtypes, event.concrete_inputs),
                (event.flops, event.cpu_memory_usage, event.self_cpu_memory_usage),
                (event.scope, event.sequence_nr >= 0, event.is_async, event.device_type),
            )
            for event in events
            if event.name not in ("[memory]", "forward")
        ]

    ours, theirs = (profile.events() for profile in both)
    assert outline(ours) == outline(theirs)
    assert len(ours) == len(theirs)


def test_events_add_up_to_the_averages(both):
    ours = both[0]
    assert ours.events() is ours.events()
    for by_shape in (False, True):
        from_events = ours.events().key_averages(group_by_input_shapes=by_shape)
        assert from_events.to_dict() == ours.key_averages(by_shape).to_dict()
    for event in ours.events():
        children = sum(child.total_ns for child in event.cpu_children)
        assert event.self_ns == event.total_ns - children
        assert event.time_range.elapsed_us() == pytest.approx(event.cpu_time_total, abs=1e-3)
        assert event.self_cuda_time_total == 0


def test_overload_names_are_the_same():
    config = {"experimental_config": _ExperimentalConfig(capture_overload_names=True)}
    ours, theirs = (
        exact_figures(profiled(module, "mlp", **config).key_averages(group_by_overload_name=True))
        for module in (profiler, torch.profiler)
    )
    assert ours == theirs
    assert ("aten::add_", "", "Tensor") in ours


def test_every_name_argument_and_method_of_torchs_is_there():
    assert sorted(profiler.__all__) == sorted(torch.profiler.__all__)
    assert all(getattr(tickline, name) is getattr(profiler, name) for name in profiler.__all__)

    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, p.default) for p in found if p.name != "self"]

    internal = {"prepare_trace", "start_trace", "stop_trace"}
    methods = [
        name for name in dir(torch.profiler.profile) if name[0] != "_" and name not in internal
    ]
    pairs = [
        (getattr(profiler.profile, name), getattr(torch.profiler.profile, name)) for name in methods
    ]
    for name in ("profile", "schedule", "tensorboard_trace_handler", "record_function"):
        pairs.append((getattr(profiler, name), getattr(torch.profiler, name)))
    pairs.append(
        (tickline._analysis.summary.Summary.table, torch.autograd.profiler_util.EventList.table)
    )
    for ours, theirs in pairs:
        assert parameters(ours)[: len(parameters(theirs))] == parameters(theirs), theirs


@pytest.mark.parametrize("name", ["ProfilerActivity", "ProfilerAction", "DeviceType"])
def test_enums_equal_torchs_from_either_side(name):
    ours, theirs = getattr(profiler, name), getattr(torch.profiler, name)
    for member in ours:
        twin = getattr(theirs, member.name)
        assert (member == twin, twin == member, member != twin, twin != member) == (
            True,
            True,
            False,
            False,
        )
        assert (member.value, member in {twin}, twin in {member}) == (twin.value, True, True)
    first, second = list(ours)[:2]
    assert first != getattr(theirs, second.name)
    assert getattr(theirs, second.name) != first


def test_schedules_agree():
    names = "wait", "warmup", "active", "repeat", "skip_first", "skip_first_wait"
    for counts in itertools.product((0, 2), (0, 1), (1, 3), (0, 2), (0, 3), (0, 1)):
        with warnings.catch_warnings(action="ignore"):
            options = dict(zip(names, counts, strict=True))
            ours, theirs = profiler.schedule(**options), torch.profiler.schedule(**options)
        assert list(map(ours, range(25))) == list(map(theirs, range(25)))


def test_torchs_own_schedule_enums_and_handler_are_accepted(tmp_path):
    def run(module):
        step = training_step("mlp")
        with module.profile(
            activities=[torch.profiler.ProfilerActivity.CPU],
            schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=1),
            on_trace_ready=torch.profiler.tensorboard_trace_handler(
                str(tmp_path / module.__name__)
            ),
        ) as profile:
            for _ in range(5):
                step()
                profile.step()
        assert len(list((tmp_path / module.__name__).glob("*.pt.trace.json"))) == 1
        return {row.key: row.count for row in profile.key_averages()}

    assert run(profiler) == run(torch.profiler)
