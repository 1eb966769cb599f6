"""The table of names, narrow screens, the dark theme, no scripts, and Firefox."""

from support.firefox import firefox
from support.reports import (
    LANES,
    MARKS,
    NAMES,
    PAINTED,
    PIXELS,
    SPY,
    marks,
    three_spans,
    training,
    write_job,
)
from support.traces import TraceBuilder

BRIGHTNESS = """(element, property) => getComputedStyle(element)[property].match(/\\d+/g)
    .slice(0, 3).reduce((sum, part) => sum + part / 3, 0)"""


def test_the_table_sorts_searches_and_switches_unit(visit):
    tab = visit(three_spans())
    assert tab.locator(NAMES).all_text_contents() == ["train", "main", "load"]
    tab.click("th:has-text('Total')")
    assert tab.locator(NAMES).all_text_contents() == ["main", "train", "load"]
    tab.click("th:has-text('Total')")
    assert tab.locator(NAMES).all_text_contents() == ["load", "train", "main"]
    tab.fill("[data-section=table] input", "LOA")
    assert tab.locator(NAMES).all_text_contents() == ["load"]
    tab.click("button:text-is('ms')")
    assert tab.locator("td.t:visible").all_text_contents() == ["0.500ms"] * 3


def test_sorting_goes_back_to_the_first_row(visit):
    builder = TraceBuilder()
    for at in range(100):
        builder.span(f"name {at}", 1000 * at, 1001 * at)
    tab = visit(builder.build())
    scroller = tab.locator("[data-section=table] .scroll")
    assert scroller.evaluate("box => (box.scrollTop = 900, box.scrollTop)") == 900
    tab.click("th:has-text('Mean')")
    assert scroller.evaluate("box => box.scrollTop") == 0


def test_a_narrow_screen_shows_long_names_whole(visit):
    builder = TraceBuilder()
    for at, end in enumerate(["forward", "backward"]):
        builder.span(f"void at::native::{'vectorized_kernel<' * 6}{end}>", 10 * at, 10 * at + 9)
    tab = visit(builder.build(), width=640)
    for width in (640, 360):
        tab.set_viewport_size({"width": width, "height": 900})
        fits = "x => x.scrollWidth <= x.clientWidth && x.scrollHeight <= x.clientHeight + 1"
        assert tab.locator(".name").evaluate_all(f"names => names.map({fits})") == [True] * 4
        assert tab.locator(NAMES).first.bounding_box()["width"] > 0.8 * width
        assert tab.evaluate("document.documentElement.scrollWidth") == width
    tab.fill("#search", "forward")
    assert marks(tab)[0][0] == 8  # the lanes' names have moved out of the way


def test_a_narrow_box_keeps_the_part_of_its_name_that_differs(visit):
    builder = TraceBuilder()
    for at, name in enumerate(["forward", "backward"] * 3):
        builder.span(f"torch/nn/modules/module.py(1743): {name}", 10 * at, 10 * at + 10)
    tab = visit(builder.build(), width=640)
    tab.evaluate(SPY)
    tab.click("button:text-is('Fit')")
    tab.evaluate("new Promise(requestAnimationFrame)")
    assert {"…forward", "…backward"} < set(tab.evaluate("written"))


def test_the_dark_theme_reaches_the_canvases_and_the_charts(visit):
    tab = visit(training(), charts=True, color_scheme="dark")

    def brightness():
        tab.evaluate("new Promise(requestAnimationFrame)")
        heading = f"x => {PIXELS}(x).data[4 * (10 * x.width + 900)]"
        return [
            tab.locator("body").evaluate(BRIGHTNESS, "backgroundColor"),
            255 - tab.locator("body").evaluate(BRIGHTNESS, "color"),
            tab.locator(".main-svg").first.evaluate(BRIGHTNESS, "backgroundColor"),
            tab.locator(LANES).evaluate(heading),
        ]

    assert max(brightness()) < 60
    tab.emulate_media(color_scheme="light")
    assert min(brightness()) > 200


def test_without_scripts_every_rank_can_be_read(visit, tmp_path):
    tab = visit(write_job(tmp_path / "job", [10, 80]), java_script_enabled=False)
    assert tab.locator("h2.rank:visible").all_text_contents() == ["Rank 1 (straggler)", "Rank 0"]
    rows = tab.locator(".names tr:has-text('augment'):visible td:nth-child(3)")
    assert rows.all_text_contents() == ["320.000ms", "40.000ms"]
    assert tab.locator(":is(canvas, input, select, .chart):visible").count() == 0


def test_firefox_draws_the_page_and_finds_a_name(report, tmp_path):
    with firefox(tmp_path / "profile") as browser:
        browser.send("Navigate", url=report(training()).path.as_uri())
        for canvas in (".ruler", ".lanes canvas", ".curves", "[data-section=flames] canvas"):
            assert browser.evaluate(PAINTED, canvas)
        bars = "chart => chart.querySelectorAll('.point').length"
        assert browser.evaluate(bars, "[data-section=steps] .chart") == 2 * 9
        browser.click("[data-section=roofline] button")
        assert len(browser.evaluate(MARKS, ".lanes canvas")) == 9
        browser.press("n")
        assert browser.evaluate("x => x.textContent", "#stepper output") == "1 of 9 matches"
