"""The work that is counted for real models, beside torch's own count and the real tensors."""

import contextlib
import itertools
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickline
from support.recording import record

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
flop_counter = pytest.importorskip("torch.utils.flop_counter")

MATRIX_WORK = ("mm", "convolution", "attention")


def rows_of(trace):
    rows = tickline.summarize(trace, by="shape").to_dict()["rows"]
    return [row for row in rows if row["flops"] is not None]


def matrix_flops(trace):
    """Less the additions of a bias, which torch leaves out."""
    total = 0
    for row in rows_of(trace):
        if any(word in row["name"] for word in MATRIX_WORK):
            total += row["flops"]
        if row["name"] == "aten::addmm":
            total -= row["counted_calls"] * row["shapes"][1][0] * row["shapes"][2][1]
    return total


def torchs_count(work):
    with flop_counter.FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def training(model, *shape, input_gradient=True):
    batch = torch.randn(shape, requires_grad=input_gradient)
    return lambda: model(batch).sum().backward()


def unfused_attention(batch):
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        return functional.scaled_dot_product_attention(batch, batch, batch)


MODELS = {
    "perceptron": lambda: training(
        nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4, bias=False)), 3, 5, 8
    ),
    "conv1d": lambda: training(nn.Conv1d(3, 4, 3, dilation=2), 2, 3, 11, input_gradient=False),
    "conv2d": lambda: training(nn.Conv2d(3, 4, (3, 2), (2, 1), 1), 2, 3, 9, 8),
    "conv3d": lambda: training(nn.Conv3d(2, 4, 3, padding="same"), 1, 2, 4, 5, 6),
    "transposed": lambda: training(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1), 2, 4, 5, 5),
    "attention": lambda: training(unfused_attention, 2, 3, 7, 8),
}
SETTINGS = {
    "plain": contextlib.nullcontext,
    "autocast": lambda: torch.autocast("cpu"),
    "dispatch mode": lambda: flop_counter.FlopCounterMode(display=False),
}


@pytest.mark.parametrize(("model", "setting"), list(itertools.product(MODELS, SETTINGS)))
def test_a_training_step_has_torchs_count(model, setting):
    work = MODELS[model]()
    with SETTINGS[setting]():
        trace = record(work, record_shapes=True)
    assert matrix_flops(trace) == torchs_count(work) > 0


@pytest.mark.parametrize("model", MODELS)
def test_a_trace_from_torchs_profiler_has_it_too(model, tmp_path):
    work = MODELS[model]()
    with torch.profiler.profile(record_shapes=True) as profile:
        work()
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    assert matrix_flops(tmp_path / "trace.json") == torchs_count(work)


def test_under_autocast_a_product_has_the_bytes_of_the_type_that_it_ran_in():
    left, right = torch.ones(2, 3), torch.ones(3, 5)
    with torch.autocast("cpu"):
        trace = record(lambda: torch.mm(left, right), record_shapes=True, with_flops=True)
    (row,) = (row for row in rows_of(trace) if row["name"] == "aten::mm")
    assert (row["flops"], row["bytes"]) == (60, 2 * (6 + 15 + 10))


@settings(max_examples=25)
@given(
    st.sampled_from([nn.Conv2d, nn.ConvTranspose2d]),
    *(st.integers(1, 3) for _ in range(4)),
    st.integers(0, 2),
)
def test_any_convolution(kind, groups, taps, stride, dilation, padding):
    layer = kind(2 * groups, 3 * groups, taps, stride, padding, groups=groups, dilation=dilation)
    batch = torch.randn(2, 2 * groups, 9, 8, requires_grad=True)
    trace = record(lambda: layer(batch).sum().backward(), record_shapes=True)
    rows = {row["name"]: row for row in rows_of(trace)}
    forward = torchs_count(lambda: layer(batch))
    tensors = batch, layer.weight, layer(batch)
    assert rows["aten::convolution"]["flops"] == forward
    assert rows["aten::convolution"]["bytes"] == sum(tensor.nbytes for tensor in tensors)
    # torch counts the gradient of a grouped weight as if there were no groups.
    assert rows["aten::convolution_backward"]["flops"] == 2 * forward


def test_fused_attention_has_the_count_of_torchs_formulas():
    query = torch.randn(2, 4, 16, 8, requires_grad=True)
    key = torch.randn(2, 4, 24, 8, requires_grad=True)

    def work():
        functional.scaled_dot_product_attention(query, key, key).sum().backward()

    rows = rows_of(record(work, record_shapes=True))
    found = {
        row["name"].endswith("backward"): row["flops"] for row in rows if "flash" in row["name"]
    }
    shapes = query.shape, key.shape, key.shape
    assert found == {
        False: flop_counter.sdpa_flop_count(*shapes),
        True: flop_counter.sdpa_backward_flop_count(query.shape, *shapes),
    }


TYPES = st.sampled_from(
    [torch.uint8, torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float64]
)
SHAPES = st.sampled_from([(3,), (4, 1), (2, 1, 3), (1,)])


@settings(max_examples=60)
@given(st.sampled_from(["add", "mul", "div", "lt", "maximum"]), SHAPES, TYPES, SHAPES, TYPES)
def test_an_elementwise_operator_moves_its_real_inputs_and_output(name, shape, kind, other, second):
    tensors = torch.ones(shape, dtype=kind), torch.ones(other, dtype=second)
    (row,) = rows_of(record(lambda: getattr(torch, name)(*tensors), record_shapes=True))
    output = getattr(torch, name)(*tensors)
    assert row["flops"] == output.numel()
    assert row["bytes"] == sum(tensor.nbytes for tensor in (*tensors, output))


def test_operators_that_torch_compile_only_traces_are_not_work():
    left, right = torch.ones(2, 3), torch.ones(3, 5)
    compiled = torch.compile(lambda: torch.mm(left, right), backend="eager")
    assert matrix_flops(record(compiled, record_shapes=True)) == 60


@pytest.mark.parametrize(("output", "size"), [(torch.bfloat16, 2), (torch.float32, 4)])
def test_the_second_version_of_a_scaled_product(output, size):
    left, right = (torch.ones(rows, 32).to(torch.float8_e4m3fn) for rows in (16, 48))
    scale = [torch.ones(())], [0], [0]

    def multiply():
        # Not every CPU has a kernel for it. The call is recorded either way.
        with contextlib.suppress(RuntimeError):
            torch.ops.aten._scaled_mm_v2(left, right.T, *scale, *scale, None, output)

    (row,) = (x for x in rows_of(record(multiply, record_shapes=True)) if "v2" in x["name"])
    assert (row["flops"], row["bytes"]) == (2 * 16 * 32 * 48, (16 + 48) * 32 + 16 * 48 * size)


def test_tensors_that_hold_no_data_do_no_work():
    real, meta = torch.ones(8, 8), torch.ones(8, 8, device="meta")
    fake = torch._subclasses.FakeTensorMode().from_tensor(real)
    (row,) = rows_of(record(lambda: [x @ x for x in (meta, real, fake)], record_shapes=True))
    assert (row["counted_calls"], row["flops"]) == (1, 2 * 8**3)


def test_a_nested_tensor_is_not_counted_as_a_scalar():
    with warnings.catch_warnings(action="ignore"):
        nested = torch.nested.nested_tensor([torch.ones(10), torch.ones(20)])
    rows = rows_of(record(lambda: nested * 2, record_shapes=True))
    assert [row["flops"] for row in rows if row["name"] == "aten::mul"] == [30]
