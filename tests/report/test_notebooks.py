"""What Jupyter is given."""

from xml.etree import ElementTree

import pytest

import tickline
from support.traces import TraceBuilder, worked_example, write_rank
from tickline._model.kinds import Kind
from tickline._model.notes import Note

MARKUP = "</table><img src=x onerror=alert(1)>"
ANALYSES = [
    tickline.summarize,
    tickline.queue_depth,
    tickline.idle_time,
    tickline.copies,
    tickline.steps,
]


def shown(result):
    return ElementTree.fromstring(result._repr_html_().replace("<br>", "<br/>"))


def rows_of(result):
    return [[cell.text for cell in row] for row in shown(result).iter("tr")]


def test_a_summary_is_a_table_by_self_time():
    trace = TraceBuilder().span("outer", 0, 5000).span(MARKUP, 1000, 4000).build()
    assert rows_of(tickline.summarize(trace)) == [
        ["Name", "Side", "Count", "Total", "Self"],
        [MARKUP, "host", "1", "3.000us", "3.000us"],
        ["outer", "host", "1", "5.000us", "2.000us"],
    ]


@pytest.mark.parametrize("analysis", ANALYSES)
def test_every_result_has_tables_and_its_notes_as_text(analysis):
    builder = worked_example().span(MARKUP, 140, 180).span("ProfilerStep#1", 0, 240, Kind.SCOPE)
    builder.span("Memcpy HtoH", 0, 5, Kind.HOST_COPY, bytes=8)
    tree = shown(analysis(builder.build(notes=[Note("odd", 1, MARKUP)])))
    assert tree.find("table/tbody/tr") is not None
    assert not list(tree.iter("img"))
    assert f"Note: {MARKUP}" in "".join(tree.itertext())


@pytest.mark.parametrize("analysis", ANALYSES)
def test_an_empty_result_says_so(analysis):
    assert "".join(shown(analysis(TraceBuilder().build())).itertext()).startswith("No ")


def test_a_folder_has_a_row_for_each_rank(tmp_path):
    for rank in range(2):
        write_rank(tmp_path, rank, 20 + rank)
    assert [row[0] for row in rows_of(tickline.steps(tmp_path))[:3]] == ["Rank", "0", "1"]


def test_a_long_table_is_cut_and_says_so():
    builder = TraceBuilder()
    for number in range(150):
        builder.span(f"span {number}", 1000 * number, 1001 * number)
    summary = tickline.summarize(builder.build())
    assert "first 100 of 150 rows" in summary._repr_html_()
    assert [row[0] for row in rows_of(summary)[1:]] == [f"span {n}" for n in range(149, 49, -1)]
