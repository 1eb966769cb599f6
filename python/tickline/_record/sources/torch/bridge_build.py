"""Compiles the PyTorch bridge against the installed torch, once for each build of it."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tickline import _recorder
from tickline._record.sources.torch.versions import include_folders

_PACKAGE = Path(_recorder.__file__).parent
_INCLUDES = _PACKAGE / "bridge_source", _PACKAGE / "include"


class BridgeError(Exception):
    """Says why there is no bridge."""


class Built(NamedTuple):
    path: Path
    waited: bool  # for a compiler, ours or another process's


def build(torch: Any, *, retry: bool = False) -> Built:
    """A failure is remembered, so that every run does not wait for it again, unless `retry`."""
    try:
        library = _cache_folder() / f"bridge-{_fingerprint(torch)}.so"
        if library.exists():
            return Built(library, waited=False)
        # Of many ranks that start at once, one compiles and the others wait for it.
        with open(library.with_suffix(".lock"), "wb") as lock:
            with suppress(OSError):  # without locks they all compile, which is only slower
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(torch, library, retry)
        return Built(library, waited=True)
    except OSError as error:
        raise BridgeError(str(error)) from error


def _cache_folder() -> Path:
    """The folder for compiled bridges.

    They are loaded as code, so only this user may write to it.
    """
    if chosen := os.environ.get("TICKLINE_CACHE"):
        candidates = [Path(chosen)]
    else:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        temporary = Path(tempfile.gettempdir(), f"tickline-cache-{os.geteuid()}")
        candidates = [Path(home, "tickline"), temporary]
    for folder in candidates:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            ours = status.st_uid == folder.lstat().st_uid == os.geteuid()
            if ours and not shared and os.access(folder, os.W_OK):
                return folder.resolve()
    raise BridgeError(
        f"{candidates[0]} is not a folder that only you can write; set TICKLINE_CACHE to one"
    )


def _fingerprint(torch: Any) -> str:
    library = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    build_of_torch = torch.__version__, torch.version.git_version, library.stat().st_size
    digest = hashlib.sha256(repr((build_of_torch, os.uname().machine, _libc())).encode())
    for folder in _INCLUDES:
        for source in sorted(folder.iterdir()):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:20]


def _libc() -> str | None:
    """The C library's version, which may differ between machines that share a home folder."""
    with suppress(ValueError, OSError):
        return os.confstr("CS_GNU_LIBC_VERSION")
    return None


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if path := shutil.which(command[0]):
            return [path, *command[1:]]
    raise BridgeError(f"CXX={chosen[0]} was not found" if chosen else "there is no C++ compiler")


def _compile(torch: Any, library: Path, retry: bool) -> None:
    compiler = _compiler()
    identity = repr((compiler, os.stat(compiler[0]).st_mtime_ns))
    log = library.with_suffix(f".{hashlib.sha256(identity.encode()).hexdigest()[:8]}.log")
    if log.exists() and not retry:
        raise BridgeError(f"compiling it failed before; see {log}")

    notice = f"tickline: compiling its bridge to torch {torch.__version__}; this happens once"
    print(notice, file=sys.stderr, flush=True)
    root = Path(torch.__file__).parent
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        command = [
            *compiler,
            *(
                "-std=c++20",
                "-O2",
                "-DNDEBUG",
                "-fno-plt",
                "-shared",
                "-fPIC",
                "-fvisibility=hidden",
            ),
            f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
            *(f"-I{include}" for include in _INCLUDES),
            *(f"-isystem{include}" for include in include_folders(torch)),
            str(_INCLUDES[0] / "bridge.cpp"),
            *(f"-L{root / 'lib'}", "-ltorch_cpu", "-lc10", "-o", f"{folder}/bridge.so"),
        ]
        result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        if result.returncode:
            log.write_bytes(os.fsencode(shlex.join(command)) + b"\n" + result.stderr)
            raise BridgeError(f"{compiler[0]} failed with status {result.returncode}; see {log}")
        os.chmod(f"{folder}/bridge.so", 0o700)
        os.replace(f"{folder}/bridge.so", library)
