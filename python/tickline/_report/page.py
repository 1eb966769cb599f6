"""Puts a report together as one file."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tickline._analysis.run import Run
from tickline._io.output import write_whole
from tickline._model.notes import Note
from tickline._model.paths import StrPath
from tickline._model.stored import OnProgress, StoredTrace
from tickline._model.trace import Timeline
from tickline._report.analyses import Analyses
from tickline._report.dependencies import plotly_script
from tickline._report.limits import Limits
from tickline._report.name_table import page_name
from tickline._report.panels import Listing, Panel
from tickline._report.sections.findings import Findings
from tickline._report.view import View, view_of
from tickline._text.cells import printable
from tickline._text.phrases import percent, shown
from tickline._text.units import format_time

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = (
    *("numbers.js", "canvas.js", "state.js", "axis.js", "lanes.js", "curves.js", "painter.js"),
    *("timeline.js", "flame.js", "charts.js", "table.js", "view.js", "main.js"),
)
# Runs before anything is shown. Where scripts are off or blocked, the styles show every rank.
_FIRST_SCRIPT = 'document.documentElement.className = "live";'
_CHARTS = ("steps", "copies", "memory")


class Job(NamedTuple):
    """What a page says about a folder's ranks together."""

    summary: str
    findings: Findings
    comparison: Sequence[Listing]
    charts: Sequence[dict[str, Any]]
    collectives: Panel | None
    notes: Sequence[Note]


def write_report(
    stored: StoredTrace, path: StrPath, source: StrPath, on_progress: OnProgress | None
) -> Sequence[Note]:
    """Returns the trace's own notes."""
    run = Run(stored.windows(keep_args=True, on_progress=on_progress))
    write_page(path, source, [view_of(Analyses(run), Limits())])
    return run.notes


def export_report(timeline: Timeline, depths: object, path: StrPath) -> Timeline:
    """The writer for the table of formats. The page works out the queues' depths for itself."""
    write_page(path, None, [view_of(Analyses(Run.of(timeline)), Limits())])
    return timeline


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
    environment.filters |= {"page_name": page_name}
    environment.globals |= {"percent": percent}
    scripts = ["".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)]
    if job or any(view.drawings[key] for view in views for key in _CHARTS):
        # It comes last, so that the timeline does not wait for it to be parsed.
        scripts.append(plotly_script())
    data = {"views": [view.drawings for view in views], "ranks": job and job.charts}
    pieces = environment.get_template("page.html").generate(
        title=os.path.basename(os.path.abspath(source)) if source else Path(path).stem,
        views=views,
        job=job,
        drawn_names=frozenset().union(*(view.drawn_names for view in views)),
        # With no `<` in it, nothing in the data can end its element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        scripts=scripts,
        first_script=_FIRST_SCRIPT,
        allowed_scripts=" ".join(map(_hash_of, [_FIRST_SCRIPT, *scripts])),
    )
    with write_whole(path) as file:
        file.write("".join(pieces).encode(errors="backslashreplace"))


def _hash_of(script: str) -> str:
    """The page's content security policy lets only these very scripts run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
