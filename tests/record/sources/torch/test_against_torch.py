"""The same work under torch.profiler and under tickline.profiler must give the same answers."""

import collections
import inspect
import itertools
import json
import re
import warnings

import pytest

import tickline
from support.models import MODELS, experimental_config, takes, torch, training_step
from tickline import profiler

# Older releases round times before they match allocations to operators, and so misplace some.
PLACES_MEMORY = takes(torch.autograd.profiler_util.MemRecordsAcc.in_interval, "start_ns")
EVERYTHING = {"record_shapes": True, "profile_memory": PLACES_MEMORY, "with_flops": True}
EXACT = ["count", "flops", "cpu_memory_usage", "self_cpu_memory_usage"]
if hasattr(torch.autograd.profiler_util.FunctionEventAvg(), "is_user_annotation"):
    EXACT.append("is_user_annotation")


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
        (row.key, str(row.input_shapes), getattr(row, "overload_name", "")): [
            getattr(row, key) for key in EXACT
        ]
        for row in rows
    }


@pytest.mark.parametrize("by_shape", [False, True])
def test_names_counts_shapes_flops_and_bytes_are_the_same(both, by_shape):
    ours, theirs = (exact_figures(p.key_averages(group_by_input_shape=by_shape)) for p in both)
    assert ours == theirs
    assert any(figures[1] for figures in ours.values())
    assert any(figures[2] for figures in ours.values()) == PLACES_MEMORY


@pytest.mark.parametrize("model", MODELS)
def test_the_allocations_are_the_same(model, tmp_path):
    def sizes(module):
        events = exported(profiled(module, model, profile_memory=True), tmp_path)
        allocations = sorted((e for e in events if e["name"] == "[memory]"), key=lambda e: e["ts"])
        return [event["args"]["Bytes"] for event in allocations if event["args"]["Bytes"] > 0]

    assert sizes(profiler) == sizes(torch.profiler) != []


@pytest.mark.parametrize("model", MODELS)
def test_names_and_counts_are_the_same_with_no_option_and_in_the_same_order(model):
    ours, theirs = (profiled(m, model).key_averages() for m in (profiler, torch.profiler))
    assert [(row.key, row.count) for row in ours] == [(row.key, row.count) for row in theirs]


def without_times(table):
    lines = re.sub(r" *\d+\.\d+(us|ms|s|%)", "<>", table).splitlines()
    return [line for line in lines if not line.startswith("Note: operators come from torch's own")]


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
    options = {key: options[key] for key in options if takes(type(both[1].events()).table, key)}
    ours, theirs = (p.key_averages(group_by_input_shape=by_shape).table(**options) for p in both)
    # Where torch cuts two names to the same text, we show how they differ.
    ours, theirs = (re.sub(r"(?m)^(.{26})(?=.{0,26}\.\.\.).{29}", r"\1", t) for t in (ours, theirs))
    assert without_times(ours) == without_times(theirs)


def test_events_have_the_same_tree_and_the_same_inputs(both):
    details = ["input_shapes", "concrete_inputs"]
    details += {"input_dtypes"} & vars(both[1].events()[0]).keys()

    def outline(events):
        return [
            (
                event.name,
                event.cpu_parent and event.cpu_parent.name,
                [child.name for child in event.cpu_children],
                [getattr(event, detail) for detail in details],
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


def called_in_every_way(module):
    from torch._C._profiler import _RecordFunctionFast

    class Double(torch.autograd.Function):
        forward = staticmethod(lambda context, x, factor, others: x * factor)
        backward = staticmethod(lambda context, gradient: (gradient * 2, None, None))

    x = torch.ones(2, 3, requires_grad=True)
    keywords = {"grid": "a,b", "stream": 7, "ratio": 0.5, "on": True}
    with module.profile(record_shapes=True) as profile:
        Double.apply(x, 2, [x]).sum().backward()
        torch.ops.aten.add.Tensor(x, x, alpha=2)
        torch.cat([x, x], dim=1)
        with _RecordFunctionFast("fast", [x, 3, [x, x], "text"], keywords):
            pass
        handle = torch.autograd._record_function_with_args_enter("with args", x, 2.5, (x, x))
        torch.autograd._record_function_with_args_exit(handle)
    return profile


def test_shapes_are_the_same_for_every_way_of_calling_an_operator():
    ours, theirs = (
        [(event.name, event.input_shapes) for event in called_in_every_way(module).events()]
        for module in (profiler, torch.profiler)
    )
    assert ours == theirs
    assert dict(ours)["Double"][0] == dict(ours)["fast"][0] == [2, 3]


def exported(profile, folder):
    profile.export_chrome_trace(str(folder / "trace.json"))
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def test_exports_have_the_ids_and_the_arrows_that_kinetos_have(tmp_path):
    def arrows(events):
        operators = [e for e in events if e.get("cat") == "cpu_op"]
        at = {(e["tid"], e["ts"]): e["name"] for e in operators if "Sequence number" in e["args"]}
        ends = collections.defaultdict(dict)
        for event in events:
            if event.get("cat") == "fwdbwd":
                ends[event["id"]][event["ph"]] = at[event["tid"], event["ts"]]
        return sorted((end["s"], end["f"]) for end in ends.values())

    ours, theirs = (exported(profiled(m, "mlp"), tmp_path) for m in (profiler, torch.profiler))
    assert arrows(ours) == arrows(theirs)
    assert ("aten::addmm", "AddmmBackward0") in arrows(ours)
    assert all("args" in event for event in ours if event["ph"] in "XiCM")
    named = [e["args"] for e in ours if e.get("cat") in ("cpu_op", "user_annotation")]
    for key in ("External id", "Record function id"):
        assert len({arguments[key] for arguments in named}) == len(named)


def test_keyword_inputs_are_exported_wherever_torch_exports_them(tmp_path):
    ours, theirs = (
        next(e["args"] for e in exported(called_in_every_way(m), tmp_path) if e["name"] == "fast")
        for m in (profiler, torch.profiler)
    )
    keys = theirs.keys() & {"grid", "stream", "ratio", "on"}
    if not keys:
        pytest.skip("this torch exports no keyword inputs")
    assert (ours["grid"], ours["stream"], keys - ours.keys()) == ("a,b", 7, set())


def test_overload_names_are_the_same():
    config = {"experimental_config": experimental_config(capture_overload_names=True)}
    ours, theirs = (
        exact_figures(profiled(module, "mlp", **config).key_averages(group_by_overload_name=True))
        for module in (profiler, torch.profiler)
    )
    assert ours == theirs
    assert ("aten::add_", "", "Tensor") in ours


def test_every_name_argument_and_method_of_torchs_is_there():
    assert set(profiler.__all__) >= set(torch.profiler.__all__)
    assert all(getattr(tickline, name) is getattr(profiler, name) for name in profiler.__all__)

    def parameters(function):
        found = inspect.signature(function).parameters.values()
        # Releases of torch differ in these defaults, and programs rely on ours.
        kept = {"include_python_functions": True, "with_modules": False}
        return [(p.name, p.kind, kept.get(p.name, p.default)) for p in found if p.name != "self"]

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
        (
            tickline._analysis.summary.totals.Summary.table,
            torch.autograd.profiler_util.EventList.table,
        )
    )
    for ours, theirs in pairs:
        positional = [p for p in parameters(theirs) if p[1] != inspect.Parameter.KEYWORD_ONLY]
        assert parameters(ours)[: len(positional)] == positional, theirs
        assert all(parameter in parameters(ours) for parameter in parameters(theirs)), theirs


def test_events_have_every_public_attribute_of_torchs(both):
    ours, theirs = (profile.events()[0] for profile in both)
    assert [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)] == []


@pytest.mark.parametrize("name", ["ProfilerActivity", "ProfilerAction", "DeviceType"])
def test_enums_equal_torchs_from_either_side(name):
    ours, theirs = getattr(profiler, name), getattr(torch.profiler, name)
    for key, twin in theirs.__members__.items():
        member = ours[key]
        assert (member == twin, twin == member, member != twin, twin != member) == (
            True,
            True,
            False,
            False,
        )
        # These two were numbered differently before HPU was added.
        if "HPU" in theirs.__members__ or key not in ("MTIA", "PrivateUse1"):
            assert (member.value, member in {twin}, twin in {member}) == (twin.value, True, True)
    first, second = list(theirs.__members__)[:2]
    assert ours[first] != getattr(theirs, second)
    assert getattr(theirs, second) != ours[first]


def test_schedules_agree():
    names = "wait", "warmup", "active", "repeat", "skip_first", "skip_first_wait"
    for counts in itertools.product((0, 2), (0, 1), (1, 3), (0, 2), (0, 3), (0, 1)):
        with warnings.catch_warnings(action="ignore"):
            given = zip(names, counts, strict=True)
            options = {name: n for name, n in given if takes(torch.profiler.schedule, name)}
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


@pytest.mark.parametrize("option", ["record_shapes", "with_flops", "profile_memory"])
def test_a_scopes_args_are_an_input_if_shapes_are_recorded(option, tmp_path):
    def described(module):
        with module.profile(**{option: True}) as profile:
            for args in (None, "text", ""):
                with module.record_function("scope", args):
                    pass
        keys = "Input Dims", "Input Strides", "Input type", "Concrete Inputs"
        scopes = [event for event in exported(profile, tmp_path) if event["name"] == "scope"]
        return (
            [(event.input_shapes, event.concrete_inputs) for event in profile.events()],
            [[event["args"].get(key) for key in keys] for event in scopes],
        )

    assert described(profiler) == described(torch.profiler)


def test_a_nested_tensor_has_no_type():
    with warnings.catch_warnings(action="ignore"):
        nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
    with profiler.profile(record_shapes=True) as profile:
        nested.relu(), torch.tensor(1.0).relu()
    outermost = [x for x in profile.events() if x.name == "aten::relu" and not x.cpu_parent]
    assert [event.input_dtypes for event in outermost] == [[""], ["float"]]


def test_flops_are_the_same_for_every_operator_that_has_them():
    matrix, stack, image = torch.ones(3, 4), torch.ones(2, 3, 4), torch.ones(2, 4, 9, 8)

    def flops(module):
        with module.profile(with_flops=True) as profile:
            matrix @ matrix.T, torch.addmm(torch.ones(3), matrix, matrix.T)
            stack @ stack.mT, torch.baddbmm(torch.ones(3), stack, stack.mT)
            matrix * 2, matrix + stack, torch.tensor(1.0) * matrix, torch.ones(3, 0) @ matrix[:0]
            torch.conv2d(image, torch.ones(6, 2, 3, 2), None, (2, 1), (1, 0), (1, 2), 2)
        return {row.key: row.flops for row in profile.key_averages() if row.flops}

    ours = flops(profiler)
    assert (ours, len(ours)) == (flops(torch.profiler), 7)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.convolve, self.project = torch.nn.Conv2d(1, 1, 1), torch.nn.Linear(3, 3)

    def forward(self, x):
        x = self.project(self.convolve(x).flatten(1))
        return x * 2 + x


def test_counting_flops_leaves_a_dynamic_size_dynamic():
    """torch's own profiler fails this. It is here so that the fallback is tested too."""
    model, graphs = Scaled(), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(model, dynamic=True, backend=backend)
    dynamic = ({0: torch.export.Dim("batch")},)
    with profiler.profile(with_flops=True) as profile:
        program = torch.export.export(model, (torch.ones(4, 1, 1, 3),), dynamic_shapes=dynamic)
        for batch in (5, 6):
            compiled(torch.ones(batch, 1, 1, 3))
    assert (program.module()(torch.ones(7, 1, 1, 3)).shape, len(graphs)) == ((7, 3), 1)
    assert sum(x.flops for x in profile.key_averages() if x.key == "aten::addmm") == 2 * 11 * 9


def test_the_inner_profiler_has_torchs_members_and_figures(both):
    ours, theirs = (profile.profiler for profile in both)
    public = {name for name in dir(theirs) if not name.startswith("_")}
    assert {name for name in public if not hasattr(ours, name)} == {"kineto_results"}
    for name in public:
        if name == "kineto_activities" or type(getattr(theirs, name)) in (bool, type(None)):
            assert getattr(ours, name) == getattr(theirs, name), name
    assert ours.profiler_kind == theirs.profiler_kind
    assert type(ours.config()) is type(theirs.config())
    assert ours.function_events is both[0].events()
    assert exact_figures(ours.key_averages(True)) == exact_figures(theirs.key_averages(True))
    totals = ours.total_average(), theirs.total_average()
    assert len({(total.key, total.count, total.flops) for total in totals}) == 1
