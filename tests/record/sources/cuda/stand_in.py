"""Drives stand_in.cpp. As a script, it runs one test, since a process keeps its CUPTI for good."""

import ctypes
import os
import runpy
import sys
import time
import warnings
from ctypes import c_uint32, c_uint64
from pathlib import Path

import tickline
from tickline import ProfilerActivity


class StandIn:
    """Attributes are the library's variables. Times count from `origin`."""

    def __init__(self, path):
        vars(self).update(path=path, library=ctypes.CDLL(path), origin=0)
        self.library.now.restype = c_uint64
        self.is_initialised = self.has_context = 1

    def __getattr__(self, name):
        return self._variable(name).value

    def __setattr__(self, name, value):
        self._variable(name).value = value

    def _variable(self, name):
        return (c_uint64 if name == "enabled_kinds" else c_uint32).in_dll(self.library, name)

    def profile(self, **options):
        return tickline.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], **options)

    def take_time(self, ticks=100_000):
        """Let this much time pass, for the records that follow to lie in."""
        vars(self)["origin"] = self.library.now()
        while self.library.now() < self.origin + ticks:
            pass

    def _times(self, *times):
        return [c_uint64(0 if time is None else self.origin + time) for time in times]

    def call(self, name, start, end):
        return self.library.call(name.encode(), *self._times(start, end))

    def task(self, function, correlation, stream, start, end, *details):
        getattr(self.library, function)(correlation, stream, *self._times(start, end), *details)

    def launch(self, name, at=0, start=20, end=30, stream=7, call="cudaLaunchKernel", runs_on=0):
        correlation = self.call(call, at, at + 5)
        self.task("kernel", correlation, stream, start, end, name.encode(), runs_on)

    def launch_now(self, name, **details):
        self.take_time()
        self.launch(name, **details)

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)


if __name__ == "__main__":
    library, file, test, folder = sys.argv[1:]
    sys.path.insert(0, str(Path(file).parents[3]))
    os.chdir(folder)
    warnings.simplefilter("error", tickline.TicklineWarning)
    runpy.run_path(file)[test](StandIn(library))
