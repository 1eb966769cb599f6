"""What the benchmarks share: interleaved rounds, targets, and how results are shown."""

import argparse
import json
import os
import platform
import random
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
_TARGET_LINE = "{:<72}{:>10}   {:<19}{}"


@dataclass
class Target:
    work: str
    measured: float
    bound: float
    at_least: bool
    unit: str = "x"
    stretch: float | None = None  # a harder bound, to aim for

    def line(self):
        def against(bound):
            met = self.measured >= bound if self.at_least else self.measured <= bound
            wanted = f"{'>=' if self.at_least else '<='} {round(bound, 2):,g} {self.unit}"
            return f"{wanted.rstrip()}{'' if met else ' MISSED'}"

        stretch = against(self.stretch) if self.stretch else ""
        return _TARGET_LINE.format(self.work, f"{self.measured:,.2f}", against(self.bound), stretch)


@dataclass
class Report:
    figures: list = field(default_factory=list)
    targets: list = field(default_factory=list)
    absent: list = field(default_factory=list)

    def figure(self, work, value, unit):
        self.figures.append({"work": work, "value": value, "unit": unit})

    def at_least(self, work, measured, bound, unit="x", stretch=None):
        self.targets.append(Target(work, measured, bound, True, unit, stretch))

    def at_most(self, work, measured, bound, unit="x", stretch=None):
        self.targets.append(Target(work, measured, bound, False, unit, stretch))

    def has(self, package):
        """Whether a peer is installed. The report names those that are not."""
        if version(package) is None and package not in self.absent:
            self.absent.append(package)
        return version(package) is not None

    def figure_lines(self):
        return [f"{one['work']:<72}{one['value']:>10,.1f} {one['unit']}" for one in self.figures]

    def show(self, as_json):
        if as_json:
            print(json.dumps({**asdict(self), "machine": machine()}))
            return
        heading = _TARGET_LINE.format("Work", "Measured", "Target", "Stretch")
        for lines in (
            ["; ".join(f"{key} {value}" for key, value in machine().items())],
            self.figure_lines(),
            [heading, *map(Target.line, self.targets)],
            [f"Not measured: {what}" for what in self.absent],
        ):
            if lines:
                print(*map(str.rstrip, lines), sep="\n", end="\n\n")


def parser(description, replicates):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--replicates", type=positive, default=replicates, help="rounds of each")
    result.add_argument("--json", action="store_true", help="print JSON")
    return result


@contextmanager
def options_with_scratch(parser):
    """Parse the options. Their `scratch` is a folder for inputs, which is temporary by default."""
    parser.add_argument("--scratch", type=Path, help="keep the inputs here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        options.scratch = options.scratch or Path(temporary)
        options.scratch.mkdir(exist_ok=True)
        yield options


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def interleave(contenders, replicates):
    """The median of what each contender returns, a number or a dict of them.

    Every round runs them all, in alternating order, so that drift falls on all alike.
    """
    samples = {name: [] for name in contenders}
    for round_ in range(replicates):
        for name in list(contenders)[:: -1 if round_ % 2 else 1]:
            samples[name].append(contenders[name]())
    return {name: _median(values) for name, values in samples.items()}


def _median(values):
    if isinstance(values[0], dict):
        return {key: statistics.median(value[key] for value in values) for key in values[0]}
    return statistics.median(values)


def interval_of(ratios_by_work):
    """A 95% interval for the geometric mean of the medians, by resampling the rounds."""
    chance = random.Random(0)

    def resampled():
        drawn = (chance.choices(ratios, k=len(ratios)) for ratios in ratios_by_work)
        return statistics.geometric_mean(map(statistics.median, drawn))

    cuts = statistics.quantiles([resampled() for _ in range(2000)], n=40)
    return cuts[0], cuts[-1]


def in_fresh_process(function, *arguments):
    """Call a benchmark module's function in a new interpreter, for a clean measure of memory."""
    module = Path(function.__code__.co_filename).stem
    call = f"{module}.{function.__name__}(*{arguments!r})"
    code = (
        f"import json, sys; sys.path[0] = {str(HERE)!r}; import {module}; print(json.dumps({call}))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{call} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])


def memory_bytes(key="VmRSS"):
    """This process's resident memory or, for VmHWM, its peak."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[key].split()[0]) * 1024


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")
    return memory_bytes()


def compile_cpp(output, *arguments):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    include = f"-I{sysconfig.get_path('include')}"
    flags = ["-std=c++20", "-O3", "-pthread", include, f"-I{ROOT / 'csrc'}"]
    subprocess.run([*compiler, *flags, *map(str, arguments), "-o", output], check=True)
    return output


def version(package):
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def machine():
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    huge_pages = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    mode = huge_pages.read_text().partition("[")[2].partition("]")[0] if huge_pages.exists() else ""
    peers = {name: version(name) for name in ("torch", "viztracer", "trace0") if version(name)}
    return {
        "cpu": cpu.strip("\t: ") or platform.machine(),
        "cores": os.cpu_count(),
        "huge pages": mode or "unavailable",
        "python": platform.python_version(),
        **peers,
    }
