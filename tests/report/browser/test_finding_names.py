"""Highlighting a name, by typing it or by clicking it."""

import pytest

from support.reports import FLAME, MS, NAMES, expect_window, marks, three_spans, write_job
from support.traces import TraceBuilder
from tickline._report import page
from tickline._report.limits import Limits

STATUS = "#stepper output"


def needles():
    """Six spans of 1 ns, each between longer ones in a crowd that is far finer than a pixel."""
    builder = TraceBuilder()
    for at in range(6000):
        is_needle = at % 1000 == 500
        builder.span(
            "needle" if is_needle else "hay", 100 * at, 100 * at + (1 if is_needle else 90)
        )
    return builder.build()


def assert_in_sight(tab, selector):
    box, header = (tab.locator(each).bounding_box() for each in (selector, "header"))
    assert header["height"] <= box["y"] <= 900 - box["height"]


@pytest.mark.parametrize("boxes", [120_000, 500], ids=["whole", "merged"])
def test_every_match_is_visible_among_its_neighbours(visit, monkeypatch, boxes):
    monkeypatch.setattr(page, "Limits", lambda: Limits(boxes=boxes))
    tab = visit(needles())
    assert ("are drawn as" in tab.inner_text("main")) == (boxes == 500)
    assert marks(tab) == []
    tab.fill("#search", "needle")
    expected = [190 + 1032 * (at + 0.5) / 6 for at in range(6)]
    assert [x for x, _ in marks(tab)] == pytest.approx(expected, abs=4)
    assert len(marks(tab, ".ruler")) == 6
    assert len(marks(tab, FLAME)) == 1
    assert tab.inner_text(STATUS) == "6 matches"


def test_a_name_that_is_always_merged_away_is_counted_and_sampled(visit, monkeypatch):
    """It takes more time than the rare names, so it is kept although they have boxes."""
    monkeypatch.setattr(page, "Limits", lambda: Limits(boxes=500, members=40, names=4))
    builder = TraceBuilder()
    for at in range(2000):
        builder.span("long", 100 * at, 100 * at + 80).span("short", 100 * at + 85, 100 * at + 90)
    for at in range(10):
        builder.span(f"rare {at}", 10_000 * at, 10_000 * at + 50, thread=2)
    tab = visit(builder.build())
    tab.fill("#search", "short")
    assert 10 <= len(marks(tab)) <= 20
    assert tab.inner_text(STATUS) == f"2,000 matches; {len(marks(tab))} marks"


def test_six_short_kernels_of_a_real_trace_are_six_marks(visit, real_traces):
    tab = visit(real_traces / "cuda-2021-resnet50.json.gz")
    tab.fill("#search", "max_pool_forward")
    assert len(marks(tab)) == 6


def test_a_blamed_name_of_a_real_trace_is_unfolded(visit, real_traces):
    tab = visit(real_traces / "cuda-h100-bert.json.gz")
    tab.click(".finding button.name")
    assert tab.inner_text(STATUS) == "1 match"
    assert marks(tab)
    # These spans all lie below the rows that are shown at first.
    tab.click("[data-section=path] button:text-is('aten::addmm')")
    assert tab.inner_text(STATUS) == "26 matches"
    assert_in_sight(tab, ".timeline")
    assert len(marks(tab)) >= 20


def test_the_stragglers_card_leads_to_its_spans_and_steps_through_them(visit, tmp_path):
    tab = visit(write_job(tmp_path / "job", [10, 80]))
    tab.click("nav button:text-is('Rank 0')")
    tab.click("[aria-label='Zoom in']:visible", click_count=6)
    tab.click(".finding:has-text('is the straggler') button:text-is('augment')")
    assert tab.input_value("#rank") == "Rank 1 (straggler)"
    assert tab.inner_text(STATUS) == "4 matches"
    assert_in_sight(tab, ".timeline:visible")
    assert marks(tab)

    def reading():
        return tab.inner_text(STATUS), tab.inner_text(".timeline:visible + .reading").split(" · ")[
            1
        ]

    tab.click("button:text-is('Fit'):visible")
    tab.click("[aria-label='Next match']")
    assert reading() == ("1 of 4 matches", "80.000ms, from 0.000us")
    tab.press("#search", "Enter")
    assert reading() == ("2 of 4 matches", "80.000ms, from 100.000ms")
    tab.click("[aria-label='Previous match']", click_count=2)
    assert reading() == ("4 of 4 matches", "80.000ms, from 300.000ms")
    tab.press(".timeline:visible", "n")
    assert reading()[0] == "1 of 4 matches"


def test_a_click_zooms_out_to_matches_and_a_step_zooms_in_on_one(visit):
    tab = visit(three_spans())
    tab.dblclick(".lanes canvas", position={"x": 1000, "y": 45})
    tab.click(".finding button:text-is('load')")
    expect_window(tab, "From 0.000us to 4.000ms")
    tab = visit(needles())
    tab.fill("#search", "needle")
    tab.press("#search", "Enter")
    expect_window(tab, "From 49.990us to 50.011us")


def test_a_click_matches_exactly_and_typed_text_is_trimmed(visit):
    long_ones = [f"{'x' * 200}{middle}{'y' * 200}" for middle in "ab"]
    builder = TraceBuilder().span("archive", 0, 9 * MS).span("archive_file", 9 * MS, 10 * MS)
    builder.span(long_ones[0], 10 * MS, 15 * MS).span(long_ones[1], 15 * MS, 15 * MS + 9)
    tab = visit(builder.build())
    tab.click(".finding button:text-is('archive')")
    assert tab.locator(NAMES).all_text_contents() == ["archive"]
    assert tab.inner_text(STATUS) == "1 match"
    tab.click(".finding button:has-text('xxx')")
    assert (tab.locator(NAMES).count(), tab.inner_text(STATUS)) == (1, "1 match")
    tab.fill("#search", "  Archive ")
    assert tab.locator(NAMES).all_text_contents() == ["archive", "archive_file"]
    tab.fill("#search", "absent")
    assert tab.inner_text(STATUS) == "No match drawn"
    tab.fill("#search", " ")
    assert (tab.locator(NAMES).count(), marks(tab)) == (4, [])


def test_after_back_the_search_boxes_and_the_rows_agree(visit):
    tab = visit(three_spans())
    tab.fill("[data-section=table] input", "loa")
    tab.goto("about:blank")
    tab.go_back()
    assert [box.input_value() for box in tab.locator("input").all()] == ["loa", "loa"]
    assert tab.locator(NAMES).all_text_contents() == ["load"]
