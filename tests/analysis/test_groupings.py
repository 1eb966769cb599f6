"""Tables by module, shape and kernel."""

import gc
import weakref

import pytest

import tickline
from support.traces import TraceBuilder, rows_by_name, worked_example
from tickline._model.kinds import Kind


def test_by_kernel_has_the_devices_work_alone():
    table = tickline.summarize(worked_example().build(), by="kernel")
    assert [(row.key, row.count, row.total_ns) for row in table] == [("kernel", 5, 100)]
    assert "100.00%" in table.table(time_unit="us")


def test_by_shape_has_a_row_for_each_operator_and_set_of_inputs():
    builder = TraceBuilder().span("main", 0, 100)
    for start, size in enumerate([2, 8, 2]):
        inputs = {"Input Dims": [[size, 4], [4, 4]]}
        builder.span("aten::mm", 20 * start, 20 * start + size, Kind.OPERATOR, args=inputs)
    rows = tickline.summarize(builder.build(), by="shape").to_dict()["rows"]
    assert [(row["shapes"], row["count"], row["total_ns"]) for row in rows] == [
        ([[8, 4], [4, 4]], 1, 8),
        ([[2, 4], [4, 4]], 2, 4),
    ]


def test_an_unknown_grouping_is_refused_and_a_missing_one_is_explained():
    trace = worked_example().build()
    with pytest.raises(tickline.TicklineError, match="module, shape, kernel, line or class"):
        tickline.summarize(trace, by="colour")
    assert "--modules" in str(tickline.summarize(trace, by="module"))


def test_backward_and_device_time_go_to_the_module_of_the_forward_operator():
    builder = TraceBuilder().span("nn.Module: Net_0", 0, 50, Kind.CALL)
    builder.span("nn.Module: Linear_0", 10, 30, Kind.CALL)
    builder.span("aten::mm", 11, 20, Kind.OPERATOR, sequence=4).launch(12, 13, 1)
    builder.span("aten::relu", 35, 40, Kind.OPERATOR, sequence=5).kernel(15, 22, correlation=1)
    for start, end, node, number in [(60, 65, "ReluBackward0", 5), (70, 90, "MmBackward0", 4)]:
        builder.span(f"autograd::engine::evaluate_function: {node}", start, end, Kind.OPERATOR, 2)
        builder.span(node, start + 1, end - 1, Kind.OPERATOR, 2, sequence=number)
    builder.launch(75, 76, 2, thread=2).kernel(80, 93, correlation=2)
    rows = rows_by_name(tickline.summarize(builder.build(), by="module"))
    keys = (
        "depth",
        "forward_ns",
        "backward_ns",
        "forward_device_ns",
        "backward_device_ns",
        "self_ns",
    )
    assert {name: [row[key] for key in keys] for name, row in rows.items()} == {
        "Net": [0, 50, 25, 7, 13, 35],
        "Linear_0": [1, 20, 20, 7, 13, 40],
    }


@pytest.mark.parametrize("loss_ns", [1, 1000])
def test_the_names_of_modules_do_not_depend_on_their_times(loss_ns):
    builder = TraceBuilder().span("nn.Module: Net_0", 0, 50, Kind.CALL)
    builder.span("nn.Module: Linear_0", 10, 30, Kind.CALL)
    builder.span("nn.Module: MSELoss_0", 60, 60 + loss_ns, Kind.CALL)
    rows = rows_by_name(tickline.summarize(builder.build(), by="module"))
    assert set(rows) == {"Net", "Linear_0", "MSELoss"}


def test_a_module_that_is_called_within_its_own_call_has_that_time_once():
    builder = TraceBuilder()
    for depth, path in enumerate(["", "block", "block", "block.inner", "block"]):
        place = {"Module root": "Net_0", "Module path": path}
        builder.span("nn.Module: Net_0", 10 * depth, 100 - 10 * depth, Kind.CALL, args=place)
    rows = rows_by_name(tickline.summarize(builder.build(), by="module"))
    keys = ("count", "forward_ns", "total_ns", "self_ns")
    assert {name: [row[key] for key in keys] for name, row in rows.items()} == {
        "Net": [1, 100, 100, 20],
        "block": [3, 80, 80, 60],
        "block.inner": [1, 40, 40, 20],
    }


@pytest.fixture
def net():
    torch = pytest.importorskip("torch")
    nn = torch.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.ModuleList(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(2))
            self.head = nn.Linear(4, 1)

        def forward(self, x):
            for block in self.layer:
                x = nn.ReLU()(block(x))
            return self.head(nn.Sequential(self.layer[0][1])(x))

    def train(model):
        for _ in range(3):
            nn.MSELoss()(model(torch.ones(2, 4)), torch.ones(2, 1)).backward()

    return torch, Net, train


def test_modules_have_their_attribute_paths_and_fresh_ones_share_a_row(net, tmp_path):
    _, kind, train = net
    with tickline.profile(with_modules=True) as profile:
        train(kind())
    rows = rows_by_name(tickline.summarize(profile.trace, by="module"))
    outside = rows.pop("(backward outside any module)")
    assert {name: (row["count"], row["depth"]) for name, row in rows.items()} == {
        "Net": (3, 0),
        "layer.0": (3, 1),
        "layer.0.0": (3, 2),
        "layer.0.1": (6, 2),
        "ReLU": (6, 1),
        "layer.1": (3, 1),
        "layer.1.0": (3, 2),
        "layer.1.1": (3, 2),
        "Sequential": (3, 1),
        "head": (3, 1),
        "MSELoss": (3, 0),
    }
    assert all(row["forward_ns"] > 0 and row["backward_ns"] > 0 for row in rows.values())
    engine = sum(row.total_ns for row in profile.key_averages() if "evaluate_function" in row.key)
    assert sum(x["backward_ns"] for x in (rows["Net"], rows["MSELoss"], outside)) == engine

    profile.export_chrome_trace(tmp_path / "trace.json")
    assert (
        rows_by_name(tickline.summarize(tmp_path / "trace.json", by="module"))["head"]
        == rows["head"]
    )


def test_two_models_of_one_class_stay_apart_and_neither_is_kept_alive(net):
    _, kind, train = net
    models = [kind(), kind()]
    with tickline.profile(with_modules=True) as profile:
        for model in (*models, models[0]):
            train(model)
    counts = {row.key: row.count for row in tickline.summarize(profile.trace, by="module")}
    assert (counts["Net_0"], counts["Net_1"]) == (6, 3)
    assert sorted(count for name, count in counts.items() if name.endswith("head")) == [3, 6]
    alive = weakref.ref(models[0])
    del models, model
    gc.collect()
    assert alive() is None


def test_a_trace_from_torchs_own_profiler_has_modules_too(net, tmp_path):
    torch, kind, train = net
    with torch.profiler.profile(with_stack=True) as profile:
        train(kind())
    profile.export_chrome_trace(str(tmp_path / "kineto.json"))
    rows = rows_by_name(tickline.summarize(tmp_path / "kineto.json", by="module"))
    assert rows["Net"]["backward_ns"] > rows["Sequential_0.Linear_0"]["backward_ns"] > 0
    assert rows["Sequential_0.Linear_0"]["count"] == 3
