"""Where the NVIDIA driver and libcupti are. Looking loads neither."""

import os
import sys
from collections.abc import Iterator

from tickline import _recorder

_DEVICE_FILES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu")  # Linux, WSL, Jetson
_WHEEL_FOLDERS = {13: "nvidia/cu13/lib", 12: "nvidia/cuda_cupti/lib"}
_TOOLKIT_FOLDERS = ("extras/CUPTI/lib64", "lib64", "lib")


def has_driver() -> bool:
    return any(map(os.path.exists, _DEVICE_FILES)) or _recorder.cuda_driver_is_loaded()


def find_cupti(driver_version: int = 0) -> str | None:
    """Prefer the copy that is already loaded, since two cannot both work, then wheels, then a
    toolkit.
    """
    if loaded := _recorder.loaded_library("libcupti"):
        return os.fsdecode(loaded)
    return next(filter(os.path.isfile, _candidates(_releases(driver_version))), None)


def _releases(driver_version: int) -> list[int]:
    """The CUDA releases that this driver supports, with that of the program's runtime first."""
    usable = [major for major in _WHEEL_FOLDERS if not 0 < driver_version < major * 1000]
    return sorted(
        usable or _WHEEL_FOLDERS,
        key=lambda major: not _recorder.loaded_library(f"libcudart.so.{major}"),
    )


def _candidates(releases: list[int]) -> Iterator[str]:
    for major in releases:
        for site in sys.path:
            yield os.path.join(site, _WHEEL_FOLDERS[major], f"libcupti.so.{major}")
    for major in releases:
        for folder in _toolkit_folders():
            yield os.path.join(folder, f"libcupti.so.{major}")


def _toolkit_folders() -> Iterator[str]:
    named = map(os.environ.get, ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"))
    for root in (*filter(None, named), "/usr/local/cuda", "/opt/cuda"):
        yield from (os.path.join(root, folder) for folder in _TOOLKIT_FOLDERS)
    yield from filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    yield f"/usr/lib/{os.uname().machine}-linux-gnu"
