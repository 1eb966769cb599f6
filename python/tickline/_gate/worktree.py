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
from tickline._model.notes import make_note

_SOURCE_FOLDERS = ("", "src", "python", "lib")
_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Worktree:
    revision: str
    checkout: Path  # the user's
    root: Path
    is_unchanged: bool  # the checkout is at this very commit, and no tracked file differs
    has_untracked_files: bool

    @property
    def folder(self) -> Path:
        """The worktree's counterpart of the current folder."""
        return self.root / Path.cwd().relative_to(self.checkout)

    def counterpart(self, path: str) -> str:
        """The worktree's copy of a file of the checkout, or `path` itself if there is none."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.checkout):
            return path
        ours = self.root / real.relative_to(self.checkout)
        return str(ours) if ours.exists() else path

    def localised(self, words: Sequence[str]) -> list[str]:
        return [self.counterpart(word) if os.path.isabs(word) else word for word in words]

    def redirected_paths(self) -> dict[str, str]:
        """Maps sys.path to the worktree, since an editable install may point at the checkout."""
        return {path: self.counterpart(path) for path in sys.path if os.path.isabs(path)}

    def check_imports(self, modules: Mapping[str, str]) -> None:
        """Refuse if the baseline imported the candidate's code: any change would then pass."""
        for name, file in modules.items():
            path = Path(os.path.realpath(file))
            if path.is_relative_to(self.root):
                continue
            if _INSTALLED & set(path.parts):
                stem = name.replace(".", "/")
                is_stray = any(
                    (self.root / folder / source).exists()
                    for folder in _SOURCE_FOLDERS
                    for source in (f"{stem}.py", f"{stem}/__init__.py")
                )
            else:
                is_stray = self.counterpart(file) != file
            if is_stray:
                note = make_note("wrong_revision", module=name, file=file, revision=self.revision)
                raise CannotCompareError(note)


@contextmanager
def checked_out(revision: str) -> Iterator[Worktree]:
    checkout = Path(_git("--against needs a git repository", "rev-parse", "--show-toplevel"))
    commit = _git(
        f"git has no commit {revision!r}; in a shallow clone, fetch it first",
        *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"),
    )
    is_unchanged, has_untracked_files = _state_of_checkout(commit)
    with tempfile.TemporaryDirectory(prefix="tickline-") as parent:
        root = Path(parent).resolve() / (checkout.name or "checkout")
        _git(f"cannot check out {revision!r}", "worktree", "add", "--detach", str(root), commit)
        try:
            worktree = Worktree(
                revision, checkout.resolve(), root, is_unchanged, has_untracked_files
            )
            worktree.folder.mkdir(parents=True, exist_ok=True)
            with _even_bytecode(root.with_name(f"{root.name}-bytecode")):
                yield worktree
        finally:
            _git("cannot remove the worktree", "worktree", "remove", "--force", str(root))


def _state_of_checkout(commit: str) -> tuple[bool, bool]:
    """Whether its tracked files are exactly those of `commit`, and whether it has any others."""
    options = "--porcelain=v2", "--branch", "--untracked-files=normal"
    status = _git("cannot read the checkout's status", "--no-optional-locks", "status", *options)
    lines = status.splitlines()
    is_clean = all(line.startswith(("#", "?")) for line in lines)
    return is_clean and f"# branch.oid {commit}" in lines, any(x.startswith("?") for x in lines)


@contextmanager
def _even_bytecode(folder: Path) -> Iterator[None]:
    """Give both sides a fresh cache of bytecode, if PYTHONDONTWRITEBYTECODE is set.

    The checkout may have bytecode from earlier, and the baseline alone would then pay to compile.
    """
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
        raise _git_failed(f"cannot run git: {error.strerror}") from None
    if result.returncode:
        cause = os.fsdecode(result.stderr).strip().rpartition("\n")[2]
        raise _git_failed(f"{failure} ({cause})" if cause else failure)
    return os.fsdecode(result.stdout).removesuffix("\n")


def _git_failed(error: str) -> CannotCompareError:
    return CannotCompareError(make_note("git_failed", error=error))
