import gzip
import inspect
import json
import re
import threading
import warnings
from collections import Counter

import pytest

import tickline
from support.models import experimental_config, torch, training_step
from support.recording import counts, mark, on_thread, record, spans
from support.traces import note_counts
from tickline.profiler import ProfilerActivity, profile

_RecordFunctionFast = torch._C._profiler._RecordFunctionFast


def add(times=1):
    for _ in range(times):
        torch.ones(4).add_(1)


def test_operators_on_every_thread_are_recorded_with_their_memory():
    go = threading.Event()
    kept = []
    early = threading.Thread(
        target=lambda: (go.wait(), kept.append(torch.empty(256))), name="early"
    )
    early.start()
    with profile(profile_memory=True) as prof:
        go.set()
        early.join()
    [row] = prof.key_averages()
    assert (row.key, row.cpu_memory_usage) == ("aten::empty", 1024)
    assert (spans(prof.trace)[0]["track"], spans(prof.trace)[0]["tid"]) == (
        "early",
        early.native_id,
    )


def test_libraries_scopes_and_our_spans_share_one_tree():
    with profile() as prof, tickline.span("ours"), torch.profiler.record_function("theirs"):
        with _RecordFunctionFast("fast"):
            add()
        list(torch.utils.data.datapipes.iter.IterableWrapper([1]))
    parents = {event.name: event.cpu_parent and event.cpu_parent.name for event in prof.events()}
    assert [parents[name] for name in ("aten::add_", "fast", "theirs", "ours")] == [
        "fast",
        "theirs",
        "ours",
        None,
    ]
    assert any("IterableWrapper" in name for name in parents)


def test_a_scope_that_ends_on_another_thread_is_async():
    with profile() as prof:
        scope = torch.profiler.record_function("handed over").__enter__()
        add()
        on_thread(scope.__exit__, None, None, None)
    [event] = [event for event in prof.events() if event.name == "handed over"]
    assert (event.is_async, event.self_cpu_time_total, event.cpu_children) == (True, 0, [])
    assert event.cpu_time_total > 0
    assert prof.trace.notes == []


def test_a_scope_that_outlives_its_profile_does_no_harm_to_the_next():
    with profile() as first:
        scope = torch.profiler.record_function("long").__enter__()
    with profile() as second, tickline.span("outer"):
        scope.__exit__(None, None, None)
        mark("inner")
    assert note_counts(first.trace) == {"clipped_spans": 1}
    assert note_counts(second.trace) == {"unmatched_ends": 1}
    outer, inner = spans(second.trace, "outer")[0], spans(second.trace, "inner")[0]
    assert outer["end_ns"] >= inner["end_ns"]


def test_names_at_reused_addresses_stay_apart():
    names = [f'scope "{number}" é' for number in range(3000)]
    with profile() as prof:
        for name in names:
            with torch.profiler.record_function(name):
                pass
    assert counts(prof.trace) == dict.fromkeys(names, 1)


def test_unusual_tensors_do_not_upset_shapes():
    sparse = torch.eye(2).to_sparse()
    with warnings.catch_warnings(action="ignore"):
        nested = torch.nested.nested_tensor([torch.ones(1), torch.ones(2)])
    with profile(record_shapes=True, with_flops=True) as prof:
        sparse.t(), nested.relu(), torch.ones(2, device="meta").clamp(-float("inf"), float("nan"))
    inputs = {event.name: event for event in prof.events() if event.cpu_parent is None}
    assert inputs["aten::t"].input_shapes == [[2, 2]]
    assert inputs["aten::relu"].input_shapes == [[]]
    assert str(inputs["aten::clamp"].concrete_inputs) == "[None, -inf, nan]"


def test_running_out_of_memory_gets_a_row():
    with profile(profile_memory=True) as prof, pytest.raises(RuntimeError):
        torch.empty(1 << 58)
    with torch.profiler.profile(profile_memory=True) as theirs, pytest.raises(RuntimeError):
        torch.empty(1 << 58)
    assert counts(prof.trace) == {row.key: row.count for row in theirs.key_averages()}


def first_site(weight):
    return weight.sin()


def second_site(weight):
    return weight.sin()


@pytest.fixture
def stacked():
    weight = torch.ones(100_000, requires_grad=True)
    with profile(with_stack=True) as prof:
        (first_site(weight) + second_site(weight) + second_site(weight)).sum().backward()
    return prof


def test_stacks_need_no_private_option_and_backward_has_its_forward_stack(stacked):
    rows = stacked.key_averages(group_by_stack_n=2)
    for name in ("aten::sin", "SinBackward0"):
        sites = {
            tuple(f.split()[0] for f in row.stack): row.count for row in rows if row.key == name
        }
        assert sites == {("first_site", "stacked"): 1, ("second_site", "stacked"): 2}
    assert "Source Location" in rows.table()
    assert rows.to_dict() == stacked.events().key_averages(group_by_stack_n=2).to_dict()
    assert not any(s["clipped"] for s in spans(stacked.trace) if s["track"] == "MainThread")


def first_words(rows):
    return {row.key.split()[0] for row in rows}


@pytest.mark.parametrize("wanted", [False, True])
def test_python_functions_have_rows_if_they_are_asked_for(stacked, wanted):
    for source in (stacked, stacked.events()):
        rows = first_words(source.key_averages(include_python_functions=wanted))
        assert ("first_site" in rows, "aten::sin" in rows) == (wanted, True)


def test_by_default_python_functions_have_rows_as_in_this_torch(stacked):
    option = inspect.signature(torch.profiler.profile.key_averages).parameters.get(
        "include_python_functions"
    )
    expected = option is None or option.default
    with tickline.patch_torch():
        for source in (stacked, stacked.events(), stacked.profiler):
            assert ("first_site" in first_words(source.key_averages())) == expected


def test_functions_that_calls_asks_for_have_rows_on_any_torch():
    with profile(calls="own", with_stack=True) as prof:
        first_site(torch.ones(1))
    assert "first_site" in first_words(prof.key_averages())


def test_exported_stacks_are_folded_and_add_up(stacked, tmp_path):
    stacked.export_stacks(tmp_path / "stacks.txt")
    lines = [line.split(" ") for line in (tmp_path / "stacks.txt").read_text().splitlines()]
    assert any(
        re.search(r";stacked_[^;]*;second_site_[^;]*;aten::sin$", stack) for stack, _ in lines
    )
    total = stacked.events().self_cpu_time_total
    assert sum(int(value) for _, value in lines) == pytest.approx(total, abs=len(stacked.trace) / 2)
    with pytest.raises(ValueError, match="metric must be one of"):
        stacked.export_stacks(tmp_path / "stacks.txt", "cpu_time")


@pytest.mark.parametrize("option", ["with_modules", "with_stack"])
def test_modules_are_named_and_numbered_as_torch_does(option, tmp_path):
    step = training_step("mlp")
    with torch.profiler.profile(with_stack=True) as theirs:
        step()
    ours = counts(record(step, **{option: True}))
    theirs.export_chrome_trace(str(tmp_path / "trace.json"))  # not every torch's table has them
    events = json.loads((tmp_path / "trace.json").read_text(errors="replace"))["traceEvents"]
    expected = Counter(event["name"] for event in events if event["name"].startswith("nn.Module"))
    assert {name: count for name, count in ours.items() if "nn.Module" in name} == expected
    assert "nn.Module: Linear_1" in expected


def test_collection_can_be_paused_without_losing_open_spans():
    with profile() as prof, tickline.span("work"):
        add()
        prof.toggle_collection_dynamic(False, [torch.profiler.ProfilerActivity.CPU])
        with tickline.span("work"):
            add(5)
            prof.toggle_collection_dynamic(True, [ProfilerActivity.CPU])
            mark("work")
        add()
    assert (counts(prof.trace)["aten::add_"], counts(prof.trace)["work"]) == (2, 2)
    assert spans(prof.trace, "work")[0]["end_ns"] >= spans(prof.trace, "aten::add_")[1]["end_ns"]
    assert prof.trace.notes == []


def test_each_cycle_has_a_trace_id():
    with profile() as prof:
        assert re.fullmatch("[0-9A-F]{32}", prof.get_trace_id())
    prof.set_custom_trace_id_callback(lambda: "mine")
    with prof:
        pass
    assert (prof.get_trace_id(), prof.trace.metadata["trace_id"]) == ("mine", "mine")


def test_the_memory_timeline_follows_allocations(tmp_path):
    with profile(profile_memory=True) as prof:
        first, second = torch.empty(256), torch.empty(512)
        del first, second
    with pytest.warns(FutureWarning, match="Unknown"):
        prof.export_memory_timeline(tmp_path / "memory.json.gz")
    times, sizes = json.loads(gzip.decompress((tmp_path / "memory.json.gz").read_bytes()))
    assert (times == sorted(times), [sum(row) for row in sizes]) == (True, [1024, 3072, 2048, 0])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"post_processing_timeout_s": 1}, "no effect"),
        ({"activities": [{ProfilerActivity.CPU: ["CPU_OP"]}]}, "cannot filter"),
        ({"activities": [ProfilerActivity.CPU, ProfilerActivity.XPU]}, "XPU is not recorded"),
        (
            {"experimental_config": experimental_config(performance_events=["a"], verbose=True)},
            "'s performance_events$",
        ),
    ],
)
def test_an_option_that_cannot_be_honoured_warns_and_the_rest_works(options, complaint):
    with pytest.warns(tickline.TicklineWarning, match=complaint):
        assert counts(record(add, **options))["aten::add_"] == 1


@pytest.mark.parametrize(
    "group", ["group_by_input_shape", "group_by_stack_n", "group_by_overload_name"]
)
def test_grouping_by_what_was_not_recorded_warns(group):
    with profile() as prof:
        add()
    with pytest.warns(tickline.TicklineWarning, match=f"{group} needs"):
        assert len(prof.key_averages(**{group: 1})) == len(prof.key_averages())


def test_starting_inside_torchs_profiler_is_a_clear_error():
    with torch.profiler.profile() as theirs:
        with pytest.raises(tickline.TicklineError, match=r"torch\.profiler is already running"):
            profile().start()
        add()
    assert "aten::add_" in {row.key for row in theirs.key_averages()}
    assert counts(record(add))["aten::add_"] == 1


def torchs_count():
    with torch.profiler.profile() as theirs:
        add(2)
    return next(row.count for row in theirs.key_averages() if row.key == "aten::add_")


def test_a_program_can_still_use_torchs_profiler_inside_ours():
    with profile() as prof:
        assert torchs_count() == 2
        add()
        assert torch.autograd.profiler._is_profiler_enabled
    assert counts(prof.trace)["aten::add_"] == 3


def test_nothing_is_left_attached_even_after_a_stop_from_another_thread():
    prof = profile(profile_memory=True)
    prof.start()
    add()
    on_thread(prof.stop)
    assert not torch.autograd._profiler_enabled()
    assert not torch.autograd.profiler._is_profiler_enabled
    assert torchs_count() == 2
    assert counts(prof.trace)["aten::add_"] == counts(record(add))["aten::add_"] == 1


def test_an_export_round_trips_with_its_memory_and_flops(tmp_path):
    with profile(record_shapes=True, profile_memory=True, with_flops=True) as prof:
        training_step("mlp")()
    prof.export_chrome_trace(tmp_path / "trace.json")
    loaded = tickline.summarize(tickline.load(tmp_path / "trace.json"))
    assert loaded.to_dict() == prof.key_averages().to_dict()
    assert all(loaded.to_pandas()[["flops", "self_cpu_memory_usage"]].any())
