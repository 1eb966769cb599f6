"""Kernels that other libraries and compilers launch, on real devices."""

import importlib.util

import pytest

from support.gpu import NEEDS_GPU, cuda_notes, device_time, events_of, run_on_gpu

pytestmark = NEEDS_GPU

# Each defines work(), which launches one kernel, with the given text in its name.
LIBRARIES = {
    "triton": (
        "doubled",
        """
import torch, triton, triton.language as tl

@triton.jit
def doubled(x):
    at = x + tl.arange(0, 16)
    tl.store(at, tl.load(at) * 2)

x = torch.ones(16, device="cuda")
work = lambda: doubled[(1,)](x)
""",
    ),
    "torch": (
        "triton_poi_fused",
        """
import os
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
import torch

x, function = torch.ones(1024, device="cuda"), torch.compile(lambda x: x.sin() + 1)
work = lambda: function(x)
""",
    ),
    "cupy": (
        "cupy_sin",
        """
import cupy

x = cupy.ones(1024)
work = lambda: cupy.sin(x)
""",
    ),
    "jax": (
        "",
        """
import os
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax

x, function = jax.numpy.ones(1024), jax.jit(lambda x: jax.numpy.sin(x) + 1)
work = lambda: function(x).block_until_ready()
""",
    ),
}

PROFILE = """
import tickline

work()
with tickline.profile() as profile:
    for _ in range(5):
        with tickline.span("work"):
            work()
profile.export_chrome_trace("trace.json")
"""


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_launch_has_its_kernel(tmp_path, library):
    if not importlib.util.find_spec(library):
        pytest.skip(f"needs a GPU, and {library}")
    name, setup = LIBRARIES[library]
    run_on_gpu(tmp_path, setup + PROFILE)
    kernels = events_of(path := tmp_path / "trace.json", "kernel")
    assert ([name in kernel["name"] for kernel in kernels], cuda_notes(path)) == ([True] * 5, [])
    launches = {e["args"]["correlation"] for e in events_of(path, "cuda_runtime", "cuda_driver")}
    assert launches >= {kernel["args"]["correlation"] for kernel in kernels}
    if library != "jax":  # this library may launch from a thread of its own
        assert device_time(path)["work"] == round(sum(kernel["dur"] for kernel in kernels) * 1000)
