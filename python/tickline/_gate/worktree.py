"""Another revision of the user's repository, in a temporary folder."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tickline._gate.runs import CannotCompareError

_SOURCE_FOLDERS = ("", "src", "python", "lib")
_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Worktree:
    revision: str
    checkout: Path  # the user's
    root: Path

    @property
    def folder(self) -> Path:
        """What stands here for the current folder."""
        return self.root / Path.cwd().relative_to(self.checkout)

    def counterpart(self, path: str) -> str:
        """The same file here, for one that both the checkout and this revision have."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.checkout):
            return path
        ours = self.root / real.relative_to(self.checkout)
        return str(ours) if ours.exists() else path

    def localised(self, words: Sequence[str]) -> list[str]:
        return [self.counterpart(word) if os.path.isabs(word) else word for word in words]

    def redirected_paths(self) -> dict[str, str]:
        """Import paths into the checkout, as PYTHONPATH or an editable install makes."""
        return {path: self.counterpart(path) for path in sys.path if os.path.isabs(path)}

    def check_imports(self, modules: Mapping[str, str]) -> None:
        """Both sides running the same copy of the code would pass whatever had changed."""
        for name, file in modules.items():
            path = Path(os.path.realpath(file))
            if path.is_relative_to(self.root):
                continue
            if _INSTALLED & set(path.parts):
                is_stray = any(
                    (self.root / folder / name / "__init__.py").exists() and "." not in name
                    for folder in _SOURCE_FOLDERS
                )
            else:
                is_stray = self.counterpart(file) != file
            if is_stray:
                raise CannotCompareError(
                    "wrong_revision",
                    f"the baseline imported {name} from {file}, not from {self.revision}; "
                    "put the folder that holds its source on PYTHONPATH",
                )


@contextmanager
def checked_out(revision: str) -> Iterator[Worktree]:
    checkout = Path(_git("--against needs a git repository", "rev-parse", "--show-toplevel"))
    commit = _git(
        f"git has no commit {revision!r}; in a shallow clone, fetch it first",
        *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"),
    )
    with tempfile.TemporaryDirectory(prefix="tickline-") as parent:
        root = Path(parent).resolve() / (checkout.name or "checkout")
        _git(f"cannot check out {revision!r}", "worktree", "add", "--detach", str(root), commit)
        try:
            worktree = Worktree(revision, checkout.resolve(), root)
            worktree.folder.mkdir(parents=True, exist_ok=True)
            with _even_bytecode(root.with_name(f"{root.name}-bytecode")):
                yield worktree
        finally:
            _git("cannot remove the worktree", "worktree", "remove", "--force", str(root))


@contextmanager
def _even_bytecode(folder: Path) -> Iterator[None]:
    """Where none may be written, only the checkout could have some, and the baseline would lag."""
    if not os.environ.get("PYTHONDONTWRITEBYTECODE"):
        yield
        return
    before = dict(os.environ)
    os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=str(folder))
    try:
        yield
    finally:
        del os.environ["PYTHONPYCACHEPREFIX"]
        os.environ.update(before)


def _git(failure: str, *arguments: str) -> str:
    # Inside a git hook this names the user's own index, which a checkout would overwrite.
    environment = {key: value for key, value in os.environ.items() if key != "GIT_INDEX_FILE"}
    command = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
    try:
        result = subprocess.run(command, capture_output=True, env=environment)
    except OSError as error:
        raise CannotCompareError("git_failed", f"cannot run git: {error.strerror}") from None
    if result.returncode:
        cause = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
        raise CannotCompareError("git_failed", f"{failure} ({cause})" if cause else failure)
    return os.fsdecode(result.stdout).removesuffix("\n")
