"""The folder that `run` or `attach` has recorded into, and what becomes of it after the report."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from contextlib import suppress
from typing import NamedTuple

from tickline._record.capture_files import capture_files


class CaptureFolder(NamedTuple):
    path: str
    temporary: str | None  # the folder around it, unless the user chose it

    def discard(self) -> None:
        """Remove it, unless the user chose it."""
        if self.temporary:
            shutil.rmtree(self.temporary, ignore_errors=True)

    def make_private(self) -> None:
        """Close it to other users.

        During the recording only its secret name keeps them out, and `ps` shows that name once
        the user passes it to a command.
        """
        if self.temporary:
            with suppress(OSError):
                # Root may be doing this to another user's folder, so never follow a symbolic link.
                folder = os.open(self.temporary, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    os.fchmod(folder, 0o700)
                finally:
                    os.close(folder)

    def keep(self, unsaved: str | None) -> None:
        """Print the commands that read it and write the `unsaved` output. Remove it if empty."""
        with suppress(OSError):
            if not capture_files(self.path):
                return self.discard()
        self.make_private()
        commands = [["table", self.path]]
        if unsaved:
            commands.append(["export", self.path, "-o", unsaved])
        purpose = "read it, or to save it" if unsaved else "read it"
        say(
            f"\nThe report did not finish, so the recording is kept. To {purpose}:",
            *(f"    {shlex.join([*_this_command(), *words])}" for words in commands),
            *([f"Remove {self.temporary} when you are done with it."] if self.temporary else []),
        )


def say(*lines: str) -> None:
    """Print to stderr, which may be gone. Lines are not wrapped, so that a path can be copied."""
    with suppress(OSError):
        if sys.stderr:
            print(*lines, sep="\n", file=sys.stderr, flush=True)


def _this_command() -> list[str]:
    found = shutil.which("tickline")
    is_on_path = found and os.path.realpath(found) == os.path.realpath(sys.argv[0])
    return ["tickline"] if is_on_path else [sys.executable, "-m", "tickline"]
