"""Paths: those that users give, and tickline's own."""

import os

StrPath = str | os.PathLike[str]

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))
