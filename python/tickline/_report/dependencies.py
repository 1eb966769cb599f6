"""The report's optional packages."""

from importlib.util import find_spec
from pathlib import Path

from tickline._model.errors import MissingExtraError


def require_report_packages() -> None:
    """Raise now if a package is missing, so that no slow run or load is wasted."""
    _folder_of("jinja2")
    _folder_of("plotly")


def plotly_script() -> str:
    """Only the package's JavaScript is used, and importing the rest would take long."""
    return (_folder_of("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")


def _folder_of(package: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise MissingExtraError("an HTML report", "report")
    return Path(spec.origin).parent
