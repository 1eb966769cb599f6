# expect: code=serial_waits
"""A command is run for each file, one after another."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from fix import either


def convert(number):
    return subprocess.run(["sleep", "0.03"], check=True, timeout=10)  # at fault


with ThreadPoolExecutor(8) as pool:
    list(either(map, pool.map)(convert, range(30)))
