import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickline
from support.recording import record
from support.traces import TraceBuilder, exported, note_counts
from tickline._model.kinds import Kind


def allocate(builder, time, size, address, total, **extras):
    details = {"bytes": size, "address": address, "total_allocated": total, **extras}
    builder.mark("[memory]", time, Kind.ALLOCATION, **details)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9)), min_size=1, max_size=30))
def test_the_peak_and_its_live_blocks_are_those_of_a_simulated_allocator(requests):
    """Each request frees its address if that is in use, and else allocates there."""
    old = {0: 100, 1: 200}
    builder, new, peak = TraceBuilder().span("work", 0, 99), {}, None
    for index, (address, size) in enumerate(requests):
        change = -(old.pop(address, 0) or new.pop(address, 0)) or new.setdefault(address, size)
        total = sum(old.values()) + sum(new.values())
        # Two threads, with equal times that only the index can order.
        allocate(
            builder, index // 4, change, address, total, thread=2 - index % 2, event_index=index
        )
        if peak is None or total > peak[0]:
            peak = total, sum(old.values()), len(new), sum(new.values())
    report = tickline.memory(builder.build())
    (device,) = report.devices
    live = sum(row.blocks for row in report.live), sum(row.bytes for row in report.live)
    assert (device.peak_bytes, device.baseline_bytes, *live) == peak


def leaking():
    builder = TraceBuilder()
    for step in range(6):
        start = 100 * step
        builder.span(f"ProfilerStep#{step}", start, start + 100, Kind.SCOPE)
        builder.span("remember", start + 10, start + 30)
        builder.span("aten::clone", start + 11, start + 20, Kind.OPERATOR)
        builder.span("aten::empty", start + 12, start + 15, Kind.OPERATOR)
        allocate(builder, start + 13, 64, step + 1, 64 * (step + 1))
        allocate(builder, start + 50, 1000, 99, 64 * (step + 1) + 1000)
        allocate(builder, start + 60, -1000, 99, 64 * (step + 1))
    return builder.build()


def test_growth_is_charged_to_the_operator_and_the_code_that_keep_allocating():
    answer = tickline.memory(leaking()).to_dict()
    assert answer["devices"][0]["growth_per_step_bytes"] == 64
    assert {row["name"]: row["bytes"] for row in answer["live"]}["aten::clone"] == 6 * 64
    assert {row["name"]: row["blocks"] for row in answer["live_by_code"]}["remember"] == 6
    assert [(row["name"], row["operator"]) for row in answer["growing"]] == [
        ("remember", "aten::clone")
    ]


def test_an_export_gives_the_same_answer(tmp_path):
    exported(leaking(), tmp_path / "trace.json")
    assert (
        tickline.memory(tmp_path / "trace.json").to_dict() == tickline.memory(leaking()).to_dict()
    )


def test_without_addresses_there_is_a_peak_and_a_note():
    builder = TraceBuilder().span("work", 0, 9)
    for time, size in enumerate([5, 7, -5]):
        builder.mark("[memory]", time, Kind.ALLOCATION, bytes=size)
    report = tickline.memory(builder.build())
    assert (report.devices[0].peak_bytes, report.live) == (12, [])
    assert note_counts(report) == {"allocations_without_addresses": 3}


def test_without_allocations_it_says_how_to_record_them():
    assert "--memory" in str(tickline.memory(TraceBuilder().span("work", 0, 9).build()))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cuda-large", (6_629_508_096, 4_096_614_400, 725, 2_532_893_696)),
        ("cuda-h100-bert", (101_305_344, 91_360_768, 4, 9_944_576)),
        ("torch-cpu-stacks", (238_600, 0, 27, 238_600)),
    ],
)
def test_real_traces_have_their_reference_peaks(real_traces, name, expected):
    report = tickline.memory(real_traces / f"{name}.json.gz")
    device = report.devices[0]
    live = [row for row in report.live if row.device == device.device]
    totals = sum(row.blocks for row in live), sum(row.bytes for row in live)
    assert (device.peak_bytes, device.baseline_bytes, *totals) == expected


def test_what_was_freed_between_two_profiles_is_no_part_of_the_second_ones_peak():
    torch = pytest.importorskip("torch")
    held = []
    record(
        lambda: held.extend(torch.empty(n, dtype=torch.uint8) for n in (64, 8)), profile_memory=True
    )
    del held[0]

    def work():
        torch.empty(2, dtype=torch.uint8)
        held.clear()

    (cpu,) = tickline.memory(record(work, profile_memory=True)).devices
    assert (cpu.peak_bytes, cpu.baseline_bytes) == (10, 8)


@pytest.mark.parametrize("metadata", [{}, {"machine": {"cores": "2"}}])
def test_shared_memory_counts_although_torchs_total_leaves_it_out(metadata):
    builder = TraceBuilder().span("work", 0, 9)
    for time, event in enumerate([(5, 1, 5), (100, 2, 0), (7, 3, 12), (-100, 2, 0), (9, 4, 21)]):
        allocate(builder, time, *event)
    report = tickline.memory(builder.build(metadata=metadata))
    live = sum(row.bytes for row in report.live)
    assert (report.devices[0].peak_bytes, report.devices[0].baseline_bytes, live) == (112, 0, 112)
