"""A path, as users may give one."""

import os

StrPath = str | os.PathLike[str]
