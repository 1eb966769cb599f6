"""The temporary folder that an attached process records into."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from tickline._cli.run.capture_folder import CaptureFolder
from tickline._record.temporary_folder import PREFIX, unused_temporary_path


class RemoteFolder:
    """`temporary` and `folder` are as process `pid` names them, and it belongs to `user`."""

    def __init__(self, temporary: str, folder: str, pid: int, user: int) -> None:
        self._temporary = temporary
        self._inner = os.path.basename(folder)
        self._user = user
        # A service may have a /tmp of its own. A descriptor still leads there once it has died.
        self._is_elsewhere = not os.path.isdir(temporary)
        if self._is_elsewhere:
            parent, name = os.path.split(temporary)
            with suppress(OSError):
                descriptor = os.open(f"/proc/{pid}/root{parent}", os.O_PATH)
                self._temporary = f"/proc/{os.getpid()}/fd/{descriptor}/{name}"

    def take_over(self) -> CaptureFolder:
        """Move it, because the process removes it as soon as this command has gone."""
        with suppress(OSError):
            # The process chose this path, and we may be root. So move the folder only if it has
            # tickline's prefix and belongs to that process's user.
            is_ours = os.path.basename(self._temporary).startswith(PREFIX)
            if is_ours and self._user in (0, os.lstat(self._temporary).st_uid):
                taken = self._copy_here() if self._is_elsewhere else self._rename()
                return CaptureFolder(os.path.join(taken, self._inner), taken)
        return CaptureFolder(os.path.join(self._temporary, self._inner), None)

    def _rename(self) -> str:
        os.rename(self._temporary, taken := f"{self._temporary}-kept")
        return taken

    def _copy_here(self) -> str:
        taken = unused_temporary_path()
        os.mkdir(taken, 0o700)
        try:
            source, copy = (os.path.join(x, self._inner) for x in (self._temporary, taken))
            shutil.copytree(source, copy, symlinks=True)
        except OSError:
            shutil.rmtree(taken, ignore_errors=True)
            raise
        shutil.rmtree(self._temporary, ignore_errors=True)
        return taken
