import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.folders import ROOT
from support.recording import python

HERE = Path(__file__).parent


class Release:
    """NVIDIA's wheels for one release of CUDA, as cuda.mk unpacks them."""

    def __init__(self, name):
        self.major = name.partition(".")[0]
        self.site = ROOT / "build/cuda" / name
        if not (self.site / "fetched").exists():
            pytest.skip("needs NVIDIA's headers and libcupti; make cuda-wheels fetches them")

    def compile(self, *arguments):
        headers = [f"-isystem{folder}" for folder in self.site.glob("nvidia/*/include")]
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        command = [*compiler, "-std=c++20", *headers, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="session", params=["12.0", "12.9", "13.5"])
def release(request):
    return Release(request.param)


@pytest.fixture(scope="session", params=["12.9", "13.5"])
def stand_in_library(request, tmp_path_factory):
    """Its file is named as CUPTI's is and its soname is the driver's, so it is found as both."""
    release = Release(request.param)
    path = tmp_path_factory.mktemp("stand_in") / f"libcupti.so.{release.major}"
    flags = ["-shared", "-fPIC", "-pthread", "-Wl,-soname,libcuda.so.1,-Bsymbolic"]
    built = release.compile(*flags, HERE / "stand_in.cpp", "-o", path)
    assert built.returncode == 0, built.stderr
    return path


@pytest.fixture
def cupti(stand_in_library, tmp_path):
    """A test that asks for this runs in a process and a folder of its own, and gets a StandIn."""
    return stand_in_library, tmp_path


def pytest_pyfunc_call(pyfuncitem):
    if "cupti" not in pyfuncitem.funcargs:
        return None
    library, folder = pyfuncitem.funcargs["cupti"]
    test = pyfuncitem.path, pyfuncitem.originalname
    # On this clock a tick is a nanosecond, so dictated times must come back exactly.
    python(HERE / "stand_in.py", library, *test, folder, env={"TICKLINE_CLOCK": "monotonic"})
    return True
