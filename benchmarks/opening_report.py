"""How long the largest report takes in Chromium until it can be used, and how fast it then is.

A page's size is bounded by the limits on what it draws, so the largest is one that reaches them.
Each round opens it in a fresh tab, and every time runs until the result has been painted.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from harness import ROOT, Report, in_fresh_process, interleave, parser
from opening_report_inputs import write_job
from scale import MEGABYTE

# A callback of requestAnimationFrame runs before its frame is painted, and a timer after that.
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_ACTIONS = {
    "highlighting a name": """search.value = "kernel_1";
        search.dispatchEvent(new Event("input"))""",
    "clearing the search": """search.value = "";
        search.dispatchEvent(new Event("input"))""",
    "zooming the timeline": "document.querySelector('[data-zoom]').click()",
    "showing the critical path": "document.querySelector('[data-path]').click()",
    "sorting the table": "document.querySelector('.names th').click()",
}
_FIRST_PAINT_MS = "performance.getEntriesByName('first-contentful-paint')[0].startTime"


def use_page(browser: Any, page: Path) -> dict[str, float]:
    """Seconds until the first paint, until every drawing answers, and for each action."""
    with browser.new_page(viewport={"width": 1440, "height": 900}) as tab:
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate(_PAINTED)
        usable = time.perf_counter() - began
        seconds = {"until its findings show": tab.evaluate(_FIRST_PAINT_MS) / 1e3}
        seconds["until all of it can be used"] = usable
        assert tab.locator(".ruler[aria-label]").count() == 1
        assert tab.locator(".js-plotly-plot").count() == tab.locator(".chart").count() == 3
        for action, script in _ACTIONS.items():
            began = time.perf_counter()
            tab.evaluate(f"() => {{ {script}; return {_PAINTED}; }}")
            seconds[action] = time.perf_counter() - began
    return seconds


def largest_report(report: Report, replicates: int) -> None:
    if not all(map(report.has, ("jinja2", "plotly", "playwright", "pytest"))):
        return
    sys.path.append(str(ROOT / "tests"))
    from support.browser import chromium, chromium_program

    if not chromium_program():
        report.absent.append("the largest report (needs Chromium)")
        return
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        trace, page = f"{folder}/trace.json", Path(folder, "report.html")
        in_fresh_process(write_job, trace)
        words = [sys.executable, "-m", "tickline", "report", trace, "-o", str(page)]
        subprocess.run(words, check=True, capture_output=True)
        seconds = interleave({"page": partial(use_page, browser, page)}, replicates)["page"]
        report.at_most("largest report, size", page.stat().st_size / MEGABYTE, 15, "MB")
    for action, taken in seconds.items():
        report.figure(f"largest report, {action}", taken * 1e3, "ms")


def main() -> None:
    arguments = parser(__doc__, replicates=5).parse_args()
    report = Report()
    largest_report(report, arguments.replicates)
    report.show(arguments.json)


if __name__ == "__main__":
    main()
