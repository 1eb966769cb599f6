import html
import json
import re

import pytest

import tickline
from tickline._cli.main import main


class Page:
    """A report's parts, read without a browser."""

    def __init__(self, path):
        self.path = path
        self.markup, rest = path.read_text().split('<script type="application/json" id="data">')
        self.data = json.loads(rest[: rest.index("</script>")])
        self.drawings = self.data["views"][0]
        self.sections = re.findall(r'data-section="(\w+)"', self.markup)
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
