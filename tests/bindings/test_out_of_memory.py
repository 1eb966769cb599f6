"""Running out of memory in a kernel is an error that the commands can report, and no crash."""

from support.recording import python


def test_a_kernel_that_cannot_copy_its_input_raises_a_memory_error():
    source = """
import resource
import numpy as np
from tickline import _kernels
parent, own = np.zeros(1 << 24, np.int32), np.zeros(1 << 24, np.int64)
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (16 << 20), -1))
try:
    _kernels.sum_up(parent, own)
except MemoryError:
    print("refused")
"""
    assert python("-c", source).stdout == "refused\n"
