"""CSV in which a spreadsheet cannot mistake users' text for a formula."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tickline._text.cells import printable

_FORMULA_STARTS = ("=", "+", "-", "@")
# The output may be going to a terminal. A tab or a newline is harmless there, and is kept.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def to_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    """Text is always quoted, so that a semicolon in it cannot start a cell either."""
    if not rows:
        return ""
    headers = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    text.write(",".join(headers) + "\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([_cell(row.get(key)) for key in headers] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = _CONTROLS.sub(lambda found: printable(found[0]), value)
    return (
        f"'{text}" if text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS) else text
    )
