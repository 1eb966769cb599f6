"""Puts a report together as one file."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tickline._formats.output import write_whole
from tickline._model.notes import Note
from tickline._model.paths import StrPath
from tickline._model.trace import Timeline
from tickline._report.budget import Budget
from tickline._report.extra import plotly_script
from tickline._report.findings import Finding
from tickline._report.view import View, view_of
from tickline._report.wording import percent, shown
from tickline._text.cells import printable
from tickline._text.grid import Grid
from tickline._text.units import format_time

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = ("common.js", "timeline.js", "flame.js", "charts.js", "table.js", "main.js")
_CHARTS = ("steps", "copies", "memory")


class Job(NamedTuple):
    """What a page says about a folder's ranks together."""

    summary: str
    findings: Sequence[Finding]
    grids: Sequence[Grid]
    chart: dict[str, Any]
    notes: Sequence[Note]


def write_report(timeline: Timeline, path: StrPath, source: StrPath | None = None) -> None:
    write_page(path, source, [view_of(timeline, Budget())])


def write_page(
    path: StrPath, source: StrPath | None, views: Sequence[View], job: Job | None = None
) -> None:
    """The page is titled after `source`, or else after its own file, without the folders."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "time": format_time, "printable": printable}
    environment.globals["percent"] = percent
    scripts = ["".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)]
    if job or any(view.drawings[key] for view in views for key in _CHARTS):
        scripts.insert(0, plotly_script())
    data = {"views": [view.drawings for view in views], "ranks": job and job.chart}
    pieces = environment.get_template("page.html").generate(
        title=os.path.basename(os.path.abspath(source)) if source else Path(path).stem,
        views=views,
        job=job,
        # With no `<` in it, nothing in the data can end its element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        scripts=scripts,
        allowed_scripts=" ".join(map(_hash_of, scripts)),
    )
    with write_whole(path) as file:
        file.write("".join(pieces).encode(errors="backslashreplace"))


def _hash_of(script: str) -> str:
    """The page's content security policy lets only these very scripts run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
