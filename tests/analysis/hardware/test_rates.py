"""FLOPs, bytes, rates and the roofline in the table by shape, on traces built by hand."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.folders import ROOT
from support.recording import python
from support.traces import (
    TraceBuilder,
    complete,
    kernel_event,
    launch_event,
    note_counts,
    write_trace,
)
from tickline._analysis.hardware.calls import FORMULAS
from tickline._analysis.hardware.peaks import GPUS, PRECISIONS
from tickline._model.kinds import Kind

A100 = {"id": 0, "name": "NVIDIA A100-SXM4-80GB", "numSms": 108, "totalGlobalMem": 84_990_623_744}
BF16 = "c10::BFloat16"
SIDE = 4096


def inputs(*given, dtype="float"):
    """A list is a tensor's shape, a pair its shape and type, and a string any other value."""
    described = [
        ([], "Scalar" if x else "", x)
        if isinstance(x, str)
        else (*x, "")
        if isinstance(x, tuple)
        else (x, dtype, "")
        for x in given
    ]
    keys = "Input Dims", "Input type", "Concrete Inputs"
    return dict(zip(keys, map(list, zip(*described, strict=True)), strict=True))


def operator(builder, name, start, end, args, **extras):
    return builder.span(f"aten::{name}", start, end, Kind.OPERATOR, args=args, **extras)


def rows_of(trace, **options):
    return tickline.summarize(trace, by="shape", **options).to_dict()["rows"]


def work_of(name, args):
    (row,) = rows_of(operator(TraceBuilder(), name, 0, 10, args).build())
    return row["flops"], row["bytes"]


def on_gpu(name, args, kernel="kernel", time=1_000_000, device=A100):
    builder = operator(TraceBuilder(), name, 0, 10, args).launch(2, 4, 1)
    builder.kernel(20, 20 + time, kernel, correlation=1)
    return builder.build(metadata={"deviceProperties": [device]})


def square_product(dtype=BF16, **options):
    return on_gpu("mm", inputs([SIDE, SIDE], [SIDE, SIDE], dtype=dtype), **options)


def flash(queries, keys, causal, key_heads=4):
    key = [2, key_heads, keys, 8]
    return inputs([2, 4, queries, 8], key, key, "0.", causal)


FLASH, CPU_FLASH = (f"_scaled_dot_product_flash_attention{end}" for end in ("", "_for_cpu"))
WORK = [
    ("mm", inputs([2, 3], [3, 5]), 60, 4 * (6 + 15 + 10)),
    ("mm", inputs([2, 3], [3, 5], "6", dtype=BF16), 60, 2 * (6 + 15) + 4 * 10),
    ("addmm", inputs([5], [2, 3], [3, 5], "1", "1"), 70, 4 * (5 + 6 + 15 + 10)),
    ("addmm", inputs([5], [2, 3], [3, 5], "0.", "1"), 60, 4 * (6 + 15 + 10)),
    ("addmm", inputs([5], [2, 3], [3, 5], "6", "1", "1", dtype=BF16), 70, 2 * 26 + 4 * 10),
    ("addbmm", inputs([2, 5], [7, 2, 3], [7, 3, 5], "1", "1"), 430, 4 * (10 + 42 + 105 + 10)),
    ("_int_mm", inputs([2, 3], [3, 5], dtype="signed char"), 60, 6 + 15 + 4 * 10),
    (FLASH, flash(16, 16, "False"), 2 * 8 * 256 * 16, 4 * 4 * 1024),
    (FLASH, flash(16, 16, "True", key_heads=1), 8 * 256 * 16, 4 * (2 * 1024 + 2 * 256)),
    (FLASH, flash(4, 16, "True"), 2 * 8 * (64 - 8) * 16, 4 * (2 * 256 + 2 * 1024)),
    (CPU_FLASH, flash(4, 16, "True"), 2 * 8 * 8 * 16, 4 * (2 * 256 + 2 * 1024)),
    ("add", inputs([4, 1], [3], "1"), 12, 4 * (4 + 3 + 12)),
    ("add", inputs([3], [3], "1", [3]), 3, 4 * 9),
    ("mul", inputs(([6], BF16), ([], "double")), 6, 2 * 12),
    ("gt", inputs([6], "0"), 6, 4 * 6 + 6),
    ("copy_", inputs(([6], BF16), [6], "False"), 0, 2 * 6 + 4 * 6),
    ("neg", inputs([5, 6]) | {"Input Strides": [[0, 1]]}, 30, 4 * (6 + 30)),
]


@pytest.mark.parametrize(("name", "args", "flops", "moved"), WORK)
def test_the_work_of_one_call(name, args, flops, moved):
    assert work_of(name, args) == (flops, moved)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("mm", inputs([2, 3], [4, 5])),
        ("mm", inputs([2, -3], [-3, 5])),
        ("mm", inputs([2**40, 2**20], [2**20, 2**40])),
        ("mm", inputs([2, 3], [3, 5], dtype="c10::complex<float>")),
        ("mm", inputs([2, 3], [3, 5]) | {"Input Strides": [[], [5, 1]]}),
        ("mm", {}),
        ("add", inputs([2], [3], "1")),
        ("convolution", inputs([1, 3, 8, 8], [4, 3, 3, 3], *[""] * 7)),
        (FLASH, flash(16, 16, "")),
        ("_flash_attention_forward", inputs(*[[1, 9, 2, 8]] * 3, *[""] * 5, "False", "", "", "4")),
    ],
)
def test_work_that_the_inputs_do_not_give_is_unknown_and_noted(name, args):
    summary = tickline.summarize(operator(TraceBuilder(), name, 0, 9, args).build(), by="shape")
    (row,) = summary.to_dict()["rows"]
    assert (row["flops"], row["bytes"], row["flops_per_s"]) == (None, None, None)
    assert note_counts(summary) == {"work_unknown": 1}


def test_a_row_with_one_unknown_call_has_no_sum():
    builder = operator(TraceBuilder(), "mm", 0, 10, inputs([2, 3], [3, 5]))
    operator(builder, "mm", 20, 30, inputs([2, 3], [3, 5], dtype="mystery"))
    assert [(row["count"], row["flops"]) for row in rows_of(builder.build())] == [(2, None)]


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.sampled_from([2**70, 0.5, "", "float", "Scalar", "[1]", "[0, 0]", "True", "nan", "[["]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("a"), inner),
    max_leaves=6,
)
CONVOLUTION = "[1]", "[0, 0]", "[1, 1]", "False", "[0, 0]", "1"
SOUND = [
    *(case[:2] for case in WORK),
    ("convolution", inputs([1, 3, 8, 8], [4, 3, 3, 3], "", *CONVOLUTION)),
    (
        "convolution_backward",
        inputs([1, 4, 6, 6], [1, 3, 8, 8], [4, 3, 3, 3], "", *CONVOLUTION, "[True, True, True]"),
    ),
]


@settings(max_examples=150)
@given(st.sampled_from(SOUND), st.data())
def test_damaged_arguments_give_a_number_or_null_and_never_an_error(case, data):
    args = json.loads(json.dumps(case[1]))
    key = data.draw(st.sampled_from([*args, "Input Strides"]))
    if key in args and data.draw(st.integers(0, 4)):
        args[key][data.draw(st.integers(0, len(args[key]) - 1))] = data.draw(JUNK)
    else:
        args[key] = data.draw(JUNK)
    builder = TraceBuilder()
    for at, name in enumerate(FORMULAS):
        builder.span(name, 10 * at, 10 * at + 5, Kind.OPERATOR, args=args)
    summary = tickline.summarize(builder.build(), by="shape", peak="T4")
    for row in json.loads(json.dumps(summary.to_dict(), allow_nan=False))["rows"]:
        assert row["flops"] is None or min(row["flops"], row["bytes"]) >= 0
    assert "Operators by their inputs" in str(summary)


@pytest.mark.parametrize("raw", [False, True])
@given(st.lists(st.sampled_from(["linear", "mm", "PythonDispatchMode"]), max_size=5))
@settings(max_examples=30)
def test_a_product_counts_once_with_its_own_time_whatever_wraps_it(raw, wrappers):
    builder, args = TraceBuilder(), inputs([2, 3], [3, 5])
    for depth, name in enumerate(wrappers):
        operator(builder, name, depth, 100 - depth, args)
    operator(operator(builder, "mm", 40, 60, args), "fill_", 41, 45, inputs([2, 5], "0"))
    counted = [row for row in rows_of(builder.build(), raw=raw) if row["flops"] is not None]
    assert [(x["name"], x["flops"], x["timed_ns"]) for x in counted] == [("aten::mm", 60, 20)]


def test_a_large_product_is_bound_by_compute_and_an_addition_by_memory():
    (row,) = rows_of(square_product())
    assert row["flops_per_s"] == pytest.approx(2 * SIDE**3 / 1e-3)
    assert (row["roofline_share"], row["bound"]) == (pytest.approx(0.4405, rel=1e-3), "compute")
    (row,) = rows_of(on_gpu("add", inputs([10**8], [10**8], "1")))
    assert row["gb_per_s"] == pytest.approx(1200)
    assert (row["roofline_share"], row["bound"]) == (pytest.approx(1200 / 2039), "memory")


@pytest.mark.parametrize(
    ("kernel", "tflops"),
    [
        ("ampere_sgemm_128x64_nn", 19.5),
        ("sm80_xmma_gemm_tf32f32_tf32f32_f32_nn", 156),
        ("cutlass_80_tensorop_s1688gemm_256x128_32x3_nn_align1", 156),
        ("a kernel that does not say", None),
    ],
)
def test_the_kernel_says_whether_floats_were_multiplied_as_tf32(kernel, tflops):
    trace = square_product("float", kernel=kernel, time=10**7)
    summary = tickline.summarize(trace, by="shape")
    (row,) = summary.to_dict()["rows"]
    assert row["roofline_share"] == (tflops and pytest.approx(row["flops_per_s"] / 1e12 / tflops))
    assert ("no_roofline" in note_counts(summary)) == (tflops is None)


@pytest.mark.parametrize(
    "change",
    [{"name": "Mystery 9000"}, {"numSms": 14}, {"name": "NVIDIA A100-SXM4-80GB MIG 7g.80gb"}],
)
def test_an_unknown_device_or_a_part_of_one_has_rates_and_no_share_until_a_peak_is_given(change):
    trace = square_product(device=A100 | change)
    (row,) = rows_of(trace)
    assert (row["flops_per_s"] > 0, row["roofline_share"], row["bound"]) == (True, None, None)
    for peak, tflops in [("h100-sxm", 989.5), ("tflops=200,gb_per_s=900", 200), ("T4,bf16=50", 50)]:
        share = rows_of(trace, peak=peak)[0]["roofline_share"]
        assert share == pytest.approx(row["flops_per_s"] / 1e12 / tflops)
    assert "above_roofline" in note_counts(tickline.summarize(trace, by="shape", peak="T4,bf16=50"))


@pytest.mark.parametrize("peak", ["", "H9", "tflops=0", "bf16=nan", "gb_per_s=fast", "T4=1"])
def test_a_bad_peak_is_refused(peak):
    with pytest.raises(tickline.TicklineError, match="peak"):
        rows_of(square_product(), peak=peak)


def test_a_call_that_lost_a_kernel_counts_as_work_but_is_in_no_rate():
    builder, args = TraceBuilder(), inputs([2, 3], [3, 5])
    operator(builder, "mm", 0, 10, args).launch(1, 2, 1).kernel(50, 80, correlation=1)
    operator(builder, "mm", 20, 30, args).launch(21, 22, 2).kernel(80, 81, correlation=2)
    builder.launch(23, 24, 3).kernel(100, 169)
    summary = tickline.summarize(builder.build(), by="shape")
    (row,) = summary.to_dict()["rows"]
    assert (row["flops"], row["timed_ns"], row["flops_per_s"]) == (120, 30, 2e9)
    assert note_counts(summary)["work_untimed"] == 1
    assert "cover 30% of the device's time" in str(summary)


def test_the_time_of_launching_is_not_taken_for_the_time_of_the_work():
    builder = operator(TraceBuilder(), "mm", 0, 10, inputs([2, 3], [3, 5]))
    operator(builder, "cudnn_batch_norm", 20, 30, {})
    assert [row["flops_per_s"] for row in rows_of(builder.build())] == [None, None]


def test_a_copy_to_the_device_is_not_compared_with_its_memory():
    builder = operator(TraceBuilder(), "copy_", 0, 10, inputs([9], [9], "False")).launch(1, 2, 1)
    builder.kernel(20, 30, "Memcpy HtoD (Pinned -> Device)", Kind.DEVICE_COPY, correlation=1)
    assert rows_of(builder.build())[0]["bytes"] is None


def test_a_call_that_the_step_cuts_short_is_in_no_rate():
    builder, args = TraceBuilder(), inputs([2, 3], [3, 5])
    builder.span("ProfilerStep#1", 0, 100, Kind.SCOPE).span("ProfilerStep#2", 100, 200, Kind.SCOPE)
    for start, end in [(10, 40), (99, 150), (160, 170)]:
        operator(builder, "mm", start, end, args, thread=2)
    (row,) = rows_of(builder.build(), step=1)
    assert (row["flops"], row["timed_ns"], row["flops_per_s"]) == (120, 30, 2e9)


def test_the_command_gives_rates_for_a_folder_of_ranks_in_every_form(tmp_path):
    for rank in range(2):
        events = [
            complete("aten::mm", 0, 10, "cpu_op", **inputs([SIDE, SIDE], [SIDE, SIDE], dtype=BF16)),
            complete("aten::view", 20, 10, "cpu_op"),
            launch_event(1, 1),
            kernel_event(20, 1000 * (rank + 1), 1),
        ]
        write_trace(tmp_path / f"rank{rank}.json", events, deviceProperties=[A100])
    command = "-m", "tickline", "table", tmp_path, "--by", "shape", "--sort-by", "flops"
    rows = list(csv.DictReader(io.StringIO(python(*command, "--csv").stdout)))
    assert [row["flops"] for row in rows] == [str(2 * SIDE**3), ""] * 2
    line = next(x for x in python(*command).stdout.splitlines() if x.endswith("compute"))
    assert line.split()[3:] == [
        "2",
        "3.000ms",
        "274.9G",
        "192.00",
        "MiB",
        "91.6T",
        "67.1",
        "29%",
        "compute",
    ]
    assert rows_of(tickline.load(tmp_path))[0]["roofline_share"] == pytest.approx(0.2937, rel=1e-3)


@pytest.mark.parametrize("width", [40, 80, 120])
def test_the_tables_fit_the_terminal(width):
    text = tickline.summarize(square_product(), by="shape")._top(30, None, width)
    assert "compute" in text
    assert max(map(len, text.splitlines())) <= width


def test_the_manual_lists_each_gpu_with_its_rates_and_source():
    manual = (ROOT / "docs/hardware.md").read_text()
    for gpu in GPUS:
        rates = [gpu.peak.gb_per_s, *(gpu.peak.tflops.get(name, "") for name in PRECISIONS)]
        assert f"| {' | '.join(map(str, [f'`{gpu.peak.name}`', *rates, gpu.source]))} |" in manual


def summed(rows, name):
    own = [row for row in rows if row["name"] == name]
    return [sum(row[key] for row in own) for key in ("count", "flops", "bytes")]


def test_timesformer_on_an_mi300_agrees_with_the_report_of_tracelens(real_traces):
    rows = rows_of(real_traces.parent / "devices/rocm-timesformer.json.gz")
    assert summed(rows, "aten::bmm") == [48, 2_909_559_619_584, 49_161_835_008]
    assert summed(rows, "aten::addmm") == [85, 6_041_185_981_840, 11_340_721_216]
    assert summed(rows, "aten::convolution") == [1, 29_595_009_024, 78_249_984]
    assert all(0 < row["roofline_share"] < 1 for row in rows if row["name"] == "aten::addmm")


def test_bert_on_an_h100_agrees_with_tracelens(real_traces):
    rows = rows_of(real_traces / "cuda-h100-bert.json.gz")
    (row,) = (row for row in rows if row["shapes"][:3] == [[512], [141, 512], [512, 512]])
    assert (row["flops"], row["bytes"], row["timed_ns"]) == (17 * 73_996_800, 17 * 814_080, 98_718)
    assert summed(rows, f"aten::{FLASH}") == [4, 4 * 40_716_288, 4 * 577_536]
    assert [row["flops"] for row in rows if row["name"] == "aten::_flash_attention_forward"] == [
        None
    ]


def test_convolutions_without_their_strides_are_unknown(real_traces):
    rows = rows_of(real_traces / "cuda-2021-resnet50.json.gz")
    assert {row["flops"] for row in rows if "conv" in row["name"]} == {None}


def test_a_nested_operand_is_not_taken_for_a_scalar_though_it_is_recorded_like_none():
    assert work_of("mul", inputs("", [])) == (None, None)
    assert work_of("clamp", inputs([8], "", "1")) == (8, 64)
