"""Traces with very many names, and a folder with very many ranks, against release 0.1.0.

Each figure is the CPU time of a whole command with its workers, so a busy machine changes it
little. --older names that release: a Python that has it, or a folder that `pip install --target`
put it in. Needs 300 MB of scratch space.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bulk_inputs
import harness
from reading import made

FEW_RANKS = 50
# The command runs in this process, so that its only children are the workers.
WORKER_MEMORY = """
import resource, sys
from tickline._cli.main import main
assert main(["steps", "--workers", "1", sys.argv[1]]) == 0
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


class Release(NamedTuple):
    name: str
    python: str
    environment: dict

    @classmethod
    def older(cls, path):
        others = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        if (path / "tickline").is_dir():
            return cls("older", sys.executable, others | {"PYTHONPATH": str(path.absolute())})
        return cls("older", str(path / "bin/python" if path.is_dir() else path), others)

    def run(self, *arguments):
        """What it printed, and what it used."""
        with tempfile.TemporaryFile() as output:
            command = [self.python, *map(str, arguments)]
            process = subprocess.Popen(command, stdout=output, env=self.environment)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                sys.exit(f"{command} failed")
            output.seek(0)
            return output.read(), usage


def compare(report, options, work, arguments, bound, same_text=True):
    texts = set()

    def cost(release):
        text, usage = release.run("-m", "tickline", *arguments)
        texts.add(text)
        return {"seconds": usage.ru_utime + usage.ru_stime, "bytes": usage.ru_maxrss * 1024}

    contenders = {release.name: partial(cost, release) for release in options.releases}
    costs = harness.interleave(contenders, options.replicates)
    if same_text and len(texts) > 1:
        sys.exit(f"{work}: the runs printed different answers")
    for name, used in costs.items():
        report.figure(f"{name}: {work}", 1000 * used["seconds"], "ms of CPU")
        report.figure(f"{name}: {work}, peak memory", used["bytes"] / 1e6, "MB")
    if "older" in costs:
        ratio = costs["older"]["seconds"] / costs["this"]["seconds"]
        report.at_least(f"{work}, times faster than 0.1.0", ratio, bound)


def table_of_file(report, options):
    trace = made(options.scratch / "named.json", bulk_inputs.write_named_trace)
    compare(report, options, "table of a million names in JSON", ["table", trace], 8)


def table_of_capture(report, options):
    # The oldest release records it, since that one cannot read the captures of later ones.
    recorder = options.releases[-1]
    folder = options.scratch / f"capture-{recorder.name}"
    if not folder.exists():
        code = f"import sys; sys.path[0] = {str(harness.HERE)!r}; import bulk_inputs"
        recorder.run("-c", f"{code}; bulk_inputs.record_named_capture(sys.argv[1])", folder)
    compare(report, options, "table of a million names in a capture", ["table", folder], 8)


def diff(report, options):
    sides = made(options.scratch / "sides", bulk_inputs.write_diff_sides)
    arguments = ["diff", sides / "before.json", sides / "after.json"]
    compare(report, options, "diff of 200,000 names", arguments, 8)


def steps(report, options):
    ranks = made(options.scratch / "small-ranks", bulk_inputs.write_small_ranks)
    # The text differs, because `steps` has gained columns since that release.
    compare(report, options, "steps on 1,000 ranks", ["steps", ranks], 5, same_text=False)
    with tempfile.TemporaryDirectory() as few:
        for file in sorted(ranks.iterdir())[:FEW_RANKS]:
            Path(few, file.name).symlink_to(file.absolute())
        printed = (options.releases[0].run("-c", WORKER_MEMORY, x)[0] for x in (few, ranks))
        before, after = (json.loads(text.splitlines()[-1]) for text in printed)
    report.figure(f"a worker's peak memory over {FEW_RANKS} ranks", before / 1e6, "MB")
    report.figure("a worker's peak memory over 1,000 ranks", after / 1e6, "MB")
    report.at_most(f"a worker's memory, 1,000 ranks over {FEW_RANKS}", after / before, 1.1)


BENCHMARKS = {"json": table_of_file, "capture": table_of_capture, "diff": diff, "steps": steps}


def main():
    parser = harness.parser(__doc__, replicates=3)
    parser.add_argument("--older", type=Path, help="a Python, or a folder, that has release 0.1.0")
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    parser.add_argument("--scratch", type=Path, help="keep the inputs here, and use them again")
    options = parser.parse_args()
    report = harness.Report()
    options.releases = [Release("this", sys.executable, dict(os.environ))]
    if options.older:
        options.releases.append(Release.older(options.older))
    else:
        report.absent.append("many names and ranks against release 0.1.0 (see --older)")
    with tempfile.TemporaryDirectory() as temporary:
        options.scratch = options.scratch or Path(temporary)
        options.scratch.mkdir(exist_ok=True)
        for name in options.only or BENCHMARKS:
            BENCHMARKS[name](report, options)
    report.show(options.json)


if __name__ == "__main__":
    main()
