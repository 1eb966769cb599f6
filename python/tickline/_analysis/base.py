"""What every analysis provides. Its command, JSON and CSV follow from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tickline._analysis.combining import Combining
from tickline._analysis.result import Result
from tickline._analysis.run import Run

if TYPE_CHECKING:
    from argparse import ArgumentParser


@dataclass(frozen=True)
class Analysis(ABC):
    """A question about a run. Its fields are its options, named as on the command line.

    It is pickled for the workers of a cluster, so it holds only plain values.
    """

    raw: bool = False
    rows: int = 20  # how many to print of a long table; -1 is all
    time_unit: str | None = None
    is_printed: bool = False  # if so, the answer need only have the rows that `render` shows

    @property
    def needs_arguments(self) -> bool:
        """Whether events' arguments must be read, which takes time and memory."""
        return False

    @classmethod  # noqa: B027 (most have no options of their own)
    def add_options(cls, parser: ArgumentParser) -> None:
        """Add a flag for each field that the command can set."""

    @abstractmethod
    def answer(self, run: Run) -> Result: ...

    def render(self, result: Result, width: int | None) -> str:
        """The text that the command prints. `width` is the terminal's, if it prints to one."""
        return result._text(width)

    @abstractmethod
    def combining(self) -> Combining | None:
        """How its answers for several ranks become one. None if they must be read together."""
