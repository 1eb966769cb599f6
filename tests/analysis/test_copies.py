import pytest

import tickline
from support.traces import TraceBuilder, note_counts
from tickline._model.kinds import Kind


def test_copies_add_up_by_direction_and_memsets_are_not_copies():
    builder = TraceBuilder().span("Memcpy HtoH", 0, 100, Kind.HOST_COPY, bytes=50)
    builder.kernel(0, 10, "Memcpy HtoD (Pageable -> Device)", Kind.DEVICE_COPY, bytes=100)
    builder.kernel(20, 50, "Memcpy HtoD (Pinned -> Device)", Kind.DEVICE_COPY, bytes=700)
    report = tickline.copies(
        builder.kernel(60, 70, "Memset (Device)", Kind.MEMSET, bytes=9).build()
    )
    assert report.to_dict()["copies"] == [
        {"kind": "HtoD", "count": 2, "bytes": 800, "total_ns": 40, "unsized": 0, "gb_per_s": 20.0},
        {"kind": "HtoH", "count": 1, "bytes": 50, "total_ns": 100, "unsized": 0, "gb_per_s": 0.5},
    ]
    assert "HtoD 2 800 B 0.040us 20.00 GB/s" in " ".join(str(report).split())


def test_a_copy_of_unknown_size_does_not_lower_the_bandwidth():
    builder = TraceBuilder().kernel(0, 10, "Memcpy DtoH", Kind.DEVICE_COPY, bytes=100)
    report = tickline.copies(builder.kernel(10, 90, "Memcpy DtoH", Kind.DEVICE_COPY).build())
    (total,) = report.copies
    assert (total.total_ns, total.gb_per_s, note_counts(report)) == (90, 10, {"unsized_copies": 1})


def test_a_copy_that_takes_no_time_has_no_bandwidth():
    trace = TraceBuilder().span("Memcpy HtoH", 5, 5, Kind.HOST_COPY, bytes=200).build()
    assert tickline.copies(trace).copies[0].gb_per_s is None


@pytest.mark.parametrize(("name", "kind"), [("CopyHostToDevice", "HtoD"), ("Memcpy", "unknown")])
def test_a_name_of_one_word_gives_what_direction_it_can(name, kind):
    trace = TraceBuilder().kernel(0, 1, name, Kind.DEVICE_COPY, bytes=1).build()
    assert tickline.copies(trace).copies[0].kind == kind


def test_a_trace_without_copies_says_so():
    assert str(tickline.copies(TraceBuilder().kernel(0, 1).build())).startswith("No copies")
