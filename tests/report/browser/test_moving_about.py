"""Zooming, panning and reading the drawings, and switching between ranks."""

import pytest

from support.reports import (
    FLAME,
    LANES,
    NAMES,
    PAINTED,
    SPY,
    expect_window,
    marks,
    three_spans,
    write_job,
)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def tab_to(tab, label):
    for _ in range(30):
        press(tab, "Tab")
        if tab.evaluate("document.activeElement.ariaLabel") == label:
            return
    pytest.fail(f"the Tab key does not reach the {label}")


def test_the_timeline_zooms_pans_and_explains(visit):
    tab = visit(three_spans())
    lanes, train = tab.locator(LANES), {"x": 1000, "y": 45}
    lanes.hover(position=train)
    assert tab.inner_text("#tip") == "train\n2.000ms, from 2.000ms"
    lanes.dblclick(position=train)
    expect_window(tab, "From 2.000ms to 4.000ms")
    tab.click("[aria-label='Zoom in']")
    expect_window(tab, "From 2.500ms to 3.500ms")
    lanes.drag_to(lanes, source_position=train, target_position={"x": 200, "y": 45})
    expect_window(tab, "From 3.000ms to 4.000ms")
    tab.click("button:text-is('Fit')")
    expect_window(tab, "From 0.000us to 4.000ms")
    ruler = tab.locator(".ruler")
    ruler.drag_to(ruler, source_position={"x": 706, "y": 9}, target_position={"x": 190, "y": 9})
    expect_window(tab, "From 0.000us to 2.000ms")


def test_the_keyboard_alone_moves_and_reads_the_timeline_and_the_flame_graph(visit):
    tab = visit(three_spans())
    for section in ("timeline", "flames"):
        assert "←→ pan" in tab.inner_text(f"[data-section={section}] .keys")
    tab_to(tab, "Timeline")
    press(tab, "+")
    expect_window(tab, "From 1.000ms to 3.000ms")
    press(tab, "ArrowRight")
    expect_window(tab, "From 1.400ms to 3.400ms")
    reading = tab.locator("[data-section=timeline] .reading")
    press(tab, "ArrowDown", "ArrowDown")
    assert reading.inner_text() == "train · 2.000ms, from 2.000ms · python, thread 1"
    press(tab, "Shift+ArrowLeft", "Enter")
    expect_window(tab, "From 1.000ms to 1.500ms")
    press(tab, "ArrowUp", "0")
    assert reading.inner_text().startswith("main · 4.000ms")
    expect_window(tab, "From 0.000us to 4.000ms")

    tab_to(tab, "Flame graph")
    reading = tab.locator("[data-section=flames] .reading")
    press(tab, "ArrowDown", "ArrowDown", "Shift+ArrowRight")
    assert reading.inner_text() == "load · 500.000us (12.50%), self 500.000us, 1 call"
    for keys, root in (
        (["Enter"], "to load"),
        (["+"], "within load"),
        (["ArrowLeft"] * 9, "within train"),
    ):
        press(tab, *keys)
        tab.wait_for_selector(f"p.zoomed span:text-is('Zoomed {root}')")
    press(tab, "0")
    tab.wait_for_selector("p.zoomed", state="hidden")


def test_sideways_scrolling_and_touch_pan_and_a_pinch_zooms(visit):
    tab = visit(three_spans(), has_touch=True)
    tab.click("[aria-label='Zoom in']")
    tab.hover(LANES)
    tab.mouse.wheel(258, 0)  # a quarter of the axis
    expect_window(tab, "From 1.500ms to 3.500ms")

    box, driver = tab.locator(LANES).bounding_box(), tab.context.new_cdp_session(tab)

    def touch(*path):
        for at, fingers in enumerate([*path, []]):
            points = [
                {"x": box["x"] + x, "y": box["y"] + 30, "id": n} for n, x in enumerate(fingers)
            ]
            kind = "touchEnd" if not fingers else "touchMove" if at else "touchStart"
            driver.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch([400], [500], [700], [916])
    expect_window(tab, "From 500.000us to 2.500ms")
    touch([190, 448], [190, 600], [190, 706])
    expect_window(tab, "From 500.000us to 1.500ms")


def test_a_zoomed_flame_graph_marks_and_names_its_root(visit):
    tab = visit(three_spans())
    assert marks(tab, FLAME, "blue") == []
    tab.click(FLAME, position={"x": 680, "y": 50})
    assert [y for _, y in marks(tab, FLAME, "blue")] == [41]  # around the third row
    assert tab.inner_text("p.zoomed span") == "Zoomed to load"
    tab.hover(FLAME, position={"x": 20, "y": 50})
    assert tab.inner_text("#tip") == "load\n500.000us (12.50%), self 500.000us, 1 call"
    tab.click("button:text-is('Show all')")
    assert marks(tab, FLAME, "blue") == []


def test_another_rank_keeps_every_choice_and_the_order_of_the_lanes(visit, tmp_path):
    tab = visit(write_job(tmp_path / "job", [10, 80], offsets_ms=[0, 30]))
    assert tab.input_value("header #rank") == "Rank 1 (straggler)"
    tab.evaluate(SPY)
    tab.click(FLAME, position={"x": 100, "y": 50})
    tab.click("[aria-label='Zoom in']:visible")
    expect_window(tab, "From 107.500ms to 322.500ms")
    tab.fill("[data-section=table] input:visible", "gloo")
    tab.click("button:text-is('ms'):visible")
    tab.click(".names th:has-text('Calls'):visible", click_count=2)
    table = tab.locator("[data-section=table]:visible")
    flames = tab.locator("[data-section=flames]:visible")
    flames.evaluate("section => section.scrollIntoView({ block: 'center' })")
    top = flames.bounding_box()["y"]

    tab.select_option("#rank", "Rank 0")
    assert tab.inner_text("nav [aria-pressed=true]") == "Rank 0"
    assert flames.bounding_box()["y"] == pytest.approx(top, abs=2)
    assert tab.locator(NAMES).all_text_contents() == ["gloo:barrier", "gloo:all_reduce"]
    assert table.locator("input").input_value() == "gloo"
    assert tab.locator("td.t:visible").all_text_contents()[2:4] == ["0.00100ms", "356.000ms"]
    assert tab.get_attribute(".ruler:visible", "aria-label") == "From 107.500ms to 322.500ms"
    assert tab.inner_text("p.zoomed:visible span") == "Zoomed to f0"
    written = tab.evaluate("written")
    assert written["thread 100"] == written["thread 101"] < written["thread 7"]
    assert written["thread 7"] == written["thread 700"]

    # The ranks count time from their own first events, so a step is kept by its number.
    tab.select_option("[aria-label=Step]:visible", "2")
    tab.click("button:text-is('Show step'):visible")
    expect_window(tab, "From 200.000ms to 300.000ms")
    tab.select_option("#rank", "Rank 1 (straggler)")
    expect_window(tab, "From 230.000ms to 330.000ms")


@pytest.mark.parametrize("name", ["chrome-65.json.gz", "ranks"])
def test_a_real_trace_paints_every_drawing(visit, real_traces, name):
    tab = visit(real_traces / name, charts=True)
    canvases = tab.locator("canvas:visible").all()
    assert len(canvases) >= 3
    assert all(canvas.evaluate(PAINTED) for canvas in canvases)
    assert tab.locator(".chart:visible").count() == tab.locator(".js-plotly-plot:visible").count()
