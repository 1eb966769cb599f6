import json

import pytest

from support.traces import complete, write_trace
from tickline._analysis.summary.sorting import SORT_KEYS
from tickline._cli.main import main


def allocation(ts, size):
    event = {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": ts}
    return event | {"args": {"Bytes": size, "Device Type": 0, "Device Id": -1}}


@pytest.fixture
def folder(tmp_path):
    """Two equal ranks, in which each name is the largest by a different measure."""
    events = [
        *(complete("often", 100 * n, 50) for n in range(4)),
        complete("outer", 1000, 150),
        complete("long", 1010, 130),
        complete("allocates", 2000, 5),
        allocation(2001, 4096),
    ]
    for rank in range(2):
        write_trace(tmp_path / f"rank{rank}.json", events)
    return tmp_path


def table(capsys, path, key):
    assert main(["table", str(path), "--sort-by", key, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("key", [*SORT_KEYS, "cuda_time_total", "self_xpu_memory_usage"])
def test_equal_ranks_are_sorted_as_each_is_alone(folder, capsys, key):
    alone = [row["name"] for row in table(capsys, folder / "rank0.json", key)["rows"]]
    assert [row["name"] for row in table(capsys, folder, key)["row_spread"]] == alone


@pytest.mark.parametrize(
    ("key", "name", "measure", "largest"),
    [
        ("self_cpu_time_total", "often", "self_ns", 200_000),
        ("cpu_time", "outer", "mean_total_ns", 150_000),
        ("self_cpu_memory_usage", "allocates", "self_cpu_memory_usage", 4096),
    ],
)
def test_ranks_are_compared_by_what_the_key_measures(folder, capsys, key, name, measure, largest):
    first = table(capsys, folder, key)["row_spread"][0]
    assert (first["name"], first["measure"], first["max"]) == (name, measure, largest)
