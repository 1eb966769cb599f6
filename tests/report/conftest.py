import html
import json
import re

import pytest

import tickline
from support.browser import chromium
from tickline._cli.main import main
from tickline._report import dependencies
from tickline._report import page as page_module


class Page:
    """A report's parts, read without a browser."""

    def __init__(self, path):
        self.path = path
        self.markup, rest = path.read_text().split('<script type="application/json" id="data">')
        self.data = json.loads(rest[: rest.index("</script>")])
        self.drawings = self.data["views"][0]
        self.sections = re.findall(r'<section data-section="(\w+)"', self.markup)
        self.findings = self.texts("<h3>(.*?)</h3>")
        self.reductions = " ".join(self.texts("Reduced for drawing.</b>(.*?)</p>"))

    def texts(self, pattern):
        return list(map(html.unescape, re.findall(pattern, self.markup)))


@pytest.fixture
def report(tmp_path):
    """The page of a trace, or of a path with the command's options."""
    for package in ("jinja2", "plotly"):
        pytest.importorskip(package, reason="needs the report extra")

    def report(source, *options):
        path = tmp_path / "report.html"
        if isinstance(source, tickline.Trace):
            tickline.export(source, path)
        else:
            assert main(["report", str(source), "-o", str(path), *options]) == 0
        return Page(path)

    return report


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, report, monkeypatch):
    """Opens a report in Chromium. The test also fails on a console error or a request.

    Parsing Plotly takes most of a visit's time, so a page has it only if `charts` is true.
    """
    tabs, complaints = [], []

    def visit(source, width=1280, charts=False, **options):
        script = dependencies.plotly_script if charts else lambda: ""
        monkeypatch.setattr(page_module, "plotly_script", script)
        tab = browser.new_page(viewport={"width": width, "height": 900}, **options)
        tabs.append(tab)
        tab.set_default_timeout(15_000)
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", lambda error: complaints.append(error))
        tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda r: r.is_navigation_request() or complaints.append(r.url))
        tab.goto(report(source).path.as_uri())
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert complaints == []
