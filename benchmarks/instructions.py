"""Fails when recording gets more expensive, by callgrind counts that no other load can change.

Each kind of event has three figures, net of an empty loop, with limits in instructions.toml:
the instructions outside the interpreter, all instructions as a multiple of the empty loop's, and
the atomic instructions, of which any lock needs some.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import tickline
from harness import HERE, compile_cpp
from instructions_loops import EVENTS, LOOPS, MARKER

FIGURES = {"own": "Outside Python", "loops": "Empty loops", "atomics": "Atomics"}


def count_loops(folder):
    """Each loop's counts per event. One process runs them all, with a dump after each."""
    source, include = HERE / "cpp" / "span_bench.cpp", f"-I{tickline.get_include()}"
    library = compile_cpp(f"{folder}/spans.so", source, "-shared", "-fPIC", include)
    options = [f"--dump-before={MARKER}", f"--callgrind-out-file={folder}/dump", "--quiet"]
    options += ["--collect-bus=yes", "--compress-strings=no", "--compress-pos=no"]
    # Every machine has this clock, and its instructions are the same on all of them.
    environment = {**os.environ, "TICKLINE_CLOCK": "monotonic", "PYTHONHASHSEED": "0"}
    program = [sys.executable, HERE / "instructions_loops.py", library]
    subprocess.run(
        ["valgrind", "--tool=callgrind", *options, *program], env=environment, check=True
    )
    dumps = sorted(Path(folder).glob("dump.*"), key=lambda path: int(path.suffix[1:]))
    if len(dumps) != 3 * len(LOOPS):
        sys.exit(f"callgrind wrote {len(dumps)} dumps, not {3 * len(LOOPS)}")
    # The second run of a loop is twice as long, so the difference is free of its set-up.
    runs = zip(LOOPS, map(read_dump, dumps[1::3]), map(read_dump, dumps[2::3]), strict=True)
    return {name: {k: (long[k] - short[k]) / EVENTS for k in long} for name, short, long in runs}


def read_dump(path):
    counts = Counter(all=0, own=0, atomics=0)
    in_interpreter = is_call = False
    for line in path.read_text(errors="replace").splitlines():
        if line.startswith("ob="):
            in_interpreter = Path(line[3:]).name.startswith(("python", "libpython"))
        elif line[:1].isdecimal() and not is_call:  # a call's line repeats its callee's cost
            _, instructions, atomics, *_ = [*map(int, line.split()), 0, 0]
            counts.update(all=instructions, own=0 if in_interpreter else instructions)
            counts.update(atomics=atomics)
        is_call = line.startswith("calls=")
    return counts


def figures_of(counts):
    empty = counts.pop("empty loop")
    figures = {}
    for name, each in counts.items():
        net = each if name == "C++ span" else {key: each[key] - empty[key] for key in each}
        figures[name] = {**net, "loops": net["all"] / empty["all"]}
    return figures


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not shutil.which("valgrind"):
        sys.exit("this needs valgrind; on Debian, apt-get install valgrind")
    limits = tomllib.loads((HERE / "instructions.toml").read_text())
    with tempfile.TemporaryDirectory() as folder:
        figures = figures_of(count_loops(folder))
    print(f"{'Per event (limit)':<26}" + "".join(f"{title:>20}" for title in FIGURES.values()))
    failures = []
    for name, measured in figures.items():
        cells = (f"{measured[key]:z.2f} ({limits[name][key]})" for key in FIGURES)
        print(f"{name:<26}" + "".join(f"{cell:>20}" for cell in cells))
        failures += [f"{name}: {FIGURES[k]}" for k in FIGURES if measured[k] > limits[name][k]]
        if measured["own"] < 1:
            failures.append(f"{name}: nothing was counted")
    if failures:
        sys.exit(f"Recording has got dearer. {'; '.join(failures)}")


if __name__ == "__main__":
    main()
