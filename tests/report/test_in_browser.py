"""Reports in headless Chromium. Every test also fails on a console error or a request."""

import pytest

from support.browser import chromium
from support.traces import TraceBuilder, worked_example, write_rank
from tickline._model.kinds import Kind
from tickline._model.notes import Note
from tickline._model.tracks import Process, Track

MARKUP = "</script><img/src=x/onerror=alert(1)><!--<b>&amp;"
NAMES = "[data-section=table] tbody tr:visible td.name"
PAINTED = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.some(Boolean)"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, report):
    tab, complaints = browser.new_page(viewport={"width": 1280, "height": 900}), []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(error))
    tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda r: r.is_navigation_request() or complaints.append(r.url))

    def visit(source):
        tab.goto(report(source).path.as_uri())
        return tab

    yield visit
    tab.close()
    assert complaints == []


def three_spans():
    builder = TraceBuilder().span("main", 0, 4_000_000).span("load", 1_000_000, 1_500_000)
    return builder.span("train", 2_000_000, 4_000_000).build()


def expect_window(tab, text):
    tab.wait_for_selector(f'.ruler[aria-label="{text}"]')


def test_markup_in_any_name_stays_text(visit):
    builder = worked_example().span(MARKUP, 0, 9000, track=Track(Process(5, MARKUP), 5, MARKUP))
    builder.span(f"Memcpy {MARKUP}", 0, 900, Kind.HOST_COPY, thread=4, bytes=64)
    builder.enqueue(MARKUP, 0, 9).task(MARKUP, 5, 9, 9).mark(MARKUP, 1, Kind.COUNTER, value=1.0)
    tab = visit(builder.build(notes=[Note(MARKUP, 1, MARKUP)]))
    assert tab.locator("img").count() == 0
    assert MARKUP in tab.locator(NAMES).all_text_contents()
    assert MARKUP in tab.inner_text(".notes")
    assert tab.locator(".legendtext").all_text_contents() == [MARKUP]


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


def test_a_span_in_a_finding_leads_to_its_row(visit):
    tab = visit(three_spans())
    tab.click(".finding button:text-is('load')")
    assert tab.locator(NAMES).all_text_contents() == ["load"]


def test_the_timeline_zooms_pans_and_explains(visit):
    tab = visit(three_spans())
    lanes, train = tab.locator(".lanes canvas"), {"x": 1000, "y": 45}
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


def test_the_flame_graph_zooms_to_a_frame(visit):
    tab = visit(three_spans())
    flame = tab.locator("[data-section=flames] canvas")
    flame.click(position={"x": 680, "y": 50})
    flame.hover(position={"x": 20, "y": 50})
    assert tab.inner_text("#tip") == "load\n500.000us (12.50%), self 500.000us, 1 call"


def test_a_folder_switches_between_ranks(visit, tmp_path):
    for rank, compute_us in enumerate([20, 70]):
        write_rank(tmp_path, rank, compute_us)
    tab = visit(tmp_path)
    assert tab.locator("#rank-chart .point").count() == 6
    for title, gemm in (("Rank 0", "40.000us"), ("Rank 1 (straggler)", "140.000us")):
        tab.click(f"nav button:text-is('{title}')")
        assert gemm in tab.inner_text(".names:visible tr:has-text('gemm')")
        assert tab.locator(".lanes canvas:visible").evaluate(PAINTED)


@pytest.mark.parametrize("name", ["cuda-2021-resnet50.json.gz", "chrome-65.json.gz", "ranks"])
def test_a_real_trace_paints_every_drawing(visit, real_traces, name):
    tab = visit(real_traces / name)
    canvases = tab.locator("canvas:visible").all()
    assert len(canvases) >= 3
    assert all(canvas.evaluate(PAINTED) for canvas in canvases)
    assert tab.locator(".chart:visible").count() == tab.locator(".js-plotly-plot:visible").count()
