"""What each section says, as a browser shows it."""

import pytest

import tickline
from support.reports import (
    LANES,
    MS,
    NAMES,
    expect_window,
    marks,
    rows_in,
    training,
    write_job,
)
from support.traces import TraceBuilder, worked_example
from tickline._model.kinds import Kind
from tickline._model.notes import Note
from tickline._model.tracks import Process, Track

MARKUP = "</script><img/src=x/onerror=alert(1)><!--<b>&amp;\"'`"


def cards(tab):
    """Each card's figure and message, and whether it has the colour of a problem."""
    return tab.locator(".finding:visible").evaluate_all("""cards => cards.map(card => [
        ...[".figure", "h3"].map(part => card.querySelector(part).textContent),
        getComputedStyle(card.querySelector(".figure")).color === "rgb(180, 84, 10)"])""")


def test_findings_and_steps_lead_to_the_slow_step(visit):
    tab, card = visit(training(), charts=True), ".finding:has-text('Slow step')"
    (finding,) = (x for x in tickline.explain(training()).findings if x.code == "slow_step")
    assert tab.inner_text(f"{card} h3") == finding.message
    assert finding.advice in tab.inner_text(f"{card} p")
    assert tab.inner_text(f"{card} .saving") == f"Could save about {finding.saving_ns / MS:.0f}ms"
    assert "8 steady steps: the median took 10.000ms" in tab.inner_text("[data-section=steps]")
    chart = tab.locator("[data-section=steps] .chart")
    assert chart.locator(".annotation-text").all_text_contents() == ["slow", "warm-up"]
    assert tab.locator(".slow button").all_text_contents() == ["step 5, 50.000ms"]

    for button in (f"{card} button:text-is('Show step 5')", ".slow button"):
        tab.click("button:text-is('Fit')")
        expect_window(tab, "From 0.000us to 170.000ms")
        tab.click(button)
        expect_window(tab, "From 90.000ms to 140.000ms")
    chart.locator(".point").nth(2).click(force=True)
    expect_window(tab, "From 60.000ms to 70.000ms")
    assert tab.inner_text("small.zoomed") == "Step 2"
    assert tab.input_value("[aria-label=Step]") == "2"

    # The path leaves the thread at the launch, and returns when the wait ends, 6 ms into the step.
    assert marks(tab, colour="alert") == []
    tab.click("button:text-is('Show on the timeline')")
    (_, thread), (left, stream), (right, back) = marks(tab, colour="alert")
    assert thread == back < stream
    assert (left, right) == pytest.approx((191, 190 + 619), abs=2)
    assert ["net gemm", "device", "36.000ms", "21.18%"] in rows_in(tab, "path")


def test_the_tables_of_modules_rates_memory_and_collectives(visit):
    tab = visit(training(), charts=True)
    assert rows_in(tab, "modules") == [["net", "9", "9.000ms", "0.000us", "36.000ms", "0.000us"]]
    (product,) = rows_in(tab, "roofline")
    # 2 * 4096 ** 3 FLOPs in 4 ms are 34.4 TFLOP/s, of the 312 that an A100 can do.
    assert product[:3] == ["aten::mm 4096x4096, 4096x4096", "9", "36.000ms"]
    assert product[5:] == ["34.4T", "25.2", "11%", "compute"]
    assert rows_in(tab, "memory")[:2] == [
        ["device 0", "4.00 MiB", "1.00 MiB", "0 B"],
        ["(no operator)", "1", "3.00 MiB", "75.00%"],
    ]
    assert "4 MiB" in tab.locator("[data-section=memory] .ytick").all_text_contents()
    assert rows_in(tab, "collectives")[0][:5] == [
        "net of 1.00 MiB",
        "2",
        "9",
        "9.00 MiB",
        "9.000ms",
    ]
    tab.click("[data-section=roofline] button")
    assert tab.inner_text("#stepper output") == "9 matches"


def test_the_modules_of_a_real_trace_are_a_tree_of_short_names(visit, real_traces):
    tab = visit(real_traces / "cuda-h100-bert.json.gz")
    names = tab.locator("[data-section=modules] td.name")
    expected = ["BertLMHeadModel", "BertModel_0", "BertEmbeddings_0", "Embedding_0", "Embedding_1"]
    assert names.all_text_contents()[:5] == expected
    indents = names.evaluate_all("cells => cells.map(x => getComputedStyle(x).paddingLeft)")
    assert indents[:5] == ["12px", "26px", "40px", "54px", "54px"]


def test_markup_in_any_name_stays_text(visit):
    builder = worked_example().span(MARKUP, 0, 9000, track=Track(Process(5, MARKUP), 5, MARKUP))
    builder.span(f"Memcpy {MARKUP}", 0, 900, Kind.HOST_COPY, thread=4, bytes=64)
    builder.enqueue(MARKUP, 0, 9).task(MARKUP, 5, 9, 9).mark(MARKUP, 1, Kind.COUNTER, value=1.0)
    tab = visit(builder.build(notes=[Note(MARKUP, 1, MARKUP)]), charts=True)
    assert tab.locator("img").count() == 0
    assert MARKUP in tab.locator(NAMES).all_text_contents()
    assert MARKUP in tab.inner_text(".notes")
    assert tab.locator(".legendtext").all_text_contents() == [MARKUP]

    tab = visit(training(MARKUP))
    for section in ("findings", "path", "modules", "memory", "collectives"):
        assert MARKUP.lower() in tab.inner_text(f"[data-section={section}]").lower(), section
    tab.click("[data-section=memory] button")
    tab.keyboard.press("n")
    assert tab.inner_text(".timeline + .reading").startswith(f"save {MARKUP} · 40.000ms")
    assert tab.locator("img").count() == 0


def test_markup_in_a_folders_names_stays_text(visit, tmp_path):
    folder = write_job(tmp_path / "<img src=x>", [10, 80])
    for file in list(folder.iterdir()):
        hostile = file.read_text().replace("augment", "<img src=x>")
        (folder / f"<img src=x>{file.name}").write_text(hostile)
        file.write_text(hostile)
    tab = visit(folder)
    assert "Rank 1, <img src=x>1.json (straggler)" in tab.locator("option").all_text_contents()
    assert "mostly in <img src=x>" in cards(tab)[0][1]
    assert tab.locator("img").count() == 0


def test_a_device_that_is_mostly_idle_is_a_problem(visit):
    builder = TraceBuilder().span("ProfilerStep#1", 0, 1000 * MS, Kind.SCOPE)
    figure, message, is_problem = cards(
        visit(builder.launch(10, 20, 1).kernel(30, MS, correlation=1).build())
    )[0]
    assert (figure, is_problem) == (">99%", True)
    assert message.startswith("Device 0 was starved for >99% of the steady steps")


@pytest.mark.parametrize(("name", "figure"), [("triton", ">99%"), ("graph-launch", "49%")])
def test_the_idle_device_of_a_real_trace_leads_as_a_problem(visit, real_traces, name, figure):
    first, *others = cards(visit(real_traces / f"cuda-{name}.json.gz"))
    assert (first[0], first[1][:8], first[2]) == (figure, "Device 0", True)
    assert not any("busy" in message for _, message, _ in others)


def test_equal_ranks_are_said_to_have_no_straggler(visit, tmp_path):
    tab = visit(write_job(tmp_path / "job", [80, 81]))
    message = (
        "There is no straggler among the 2 ranks. The slowest is rank 1, which spent 4ms (1%) "
        "longer outside collectives than the others' median."
    )
    assert ["Even", message, False] in cards(tab)
    assert tab.locator("#rank option").all_text_contents() == ["Rank 1", "Rank 0"]
    assert rows_in(tab, "collectives")[0][:3] == ["all_reduce", "-", "8"]


def test_numbers_keep_the_digits_that_tell_them_apart(visit):
    builder = TraceBuilder().span("Memcpy HtoH", 0, 1000 * MS, Kind.HOST_COPY, bytes=1 << 30)
    builder.kernel(1_041_000_000, 1_041_050_000).kernel(1_041_400_000, 1_041_450_000)
    tab = visit(builder.mark("rate", 5, Kind.COUNTER, value=0.00012).build(), charts=True)
    assert rows_in(tab, "copies") == [["HtoH", "1", "1.00 GiB", "1.000s", "1.07 GB/s"]]
    assert "1 GiB" in tab.locator("[data-section=copies] .ytick").all_text_contents()
    assert "rate: counter, peak 0.00012" in tab.get_attribute(".curves", "aria-label")
    tab.fill("#search", "kernel")
    for start in ("1.041000s", "1.041400s"):
        tab.press("#search", "Enter")
        assert f"50.000us, from {start}" in tab.inner_text(".timeline + .reading")
    tab.click("button:text-is('s')")
    assert tab.locator("td.t:visible").all_text_contents()[1:3] == ["0.000100s", "0.0000500s"]
    tab.set_viewport_size({"width": 400, "height": 900})
    tab.locator(".names").scroll_into_view_if_needed()
    heights = tab.locator("td.t").evaluate_all("cells => cells.map(x => x.clientHeight)")
    assert max(heights) < 30  # so no figure is broken over two lines


def test_a_track_with_no_thread_id_is_not_called_none(visit, load):
    tab = visit(load([{"ph": "X", "name": "ALLREDUCE", "ts": 0, "dur": 5, "pid": 1}]))
    tab.hover(LANES, position={"x": 50, "y": 30})
    assert tab.inner_text("#tip") == "process 1\n(no thread id)"


def test_a_ranks_bar_leads_to_that_rank(visit, tmp_path):
    tab = visit(write_job(tmp_path / "job", [10, 80]), charts=True)
    chart = tab.locator(".rank-chart").first
    assert chart.locator(".point").count() == 2
    assert chart.locator(".annotation-text").all_text_contents() == ["slow"]
    assert tab.input_value("#rank") == "Rank 1 (straggler)"
    chart.locator(".point").first.click(force=True)
    assert tab.locator(".view:visible").get_attribute("data-rank") == "0"
