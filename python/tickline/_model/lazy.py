"""The tables of sources, analyses and formats name their code as strings, to import it late."""

from typing import Any


def import_named(location: str) -> Any:
    """The object at "package.module:name" under tickline."""
    module, _, name = location.partition(":")
    # pkgutil.resolve_name would load several more modules into a program that is being recorded.
    return getattr(__import__(f"tickline.{module}", fromlist=[name]), name)
