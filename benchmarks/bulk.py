"""Traces with very many names, and a folder with very many ranks.

Each figure is the CPU time of a whole command with its workers. Needs 300 MB of scratch space.
"""

import json
import tempfile
from pathlib import Path

import bulk_inputs
import harness
from cpu_costs import report_costs, run_python
from reading import made

FEW_RANKS = 50
# The command runs in this process, so that its only children are the workers.
WORKER_MEMORY = """
import resource, sys
from tickline._cli.main import main
assert main(["steps", "--workers", "1", sys.argv[1]]) == 0
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def measure(report, options, work, *arguments):
    report_costs(report, options.replicates, {work: ("-m", "tickline", *arguments)})


def table_of_file(report, options):
    trace = made(options.scratch / "named.json", bulk_inputs.write_named_trace)
    measure(report, options, "table of a million names in JSON", "table", trace)


def table_of_capture(report, options):
    folder = made(options.scratch / "capture", bulk_inputs.record_named_capture)
    measure(report, options, "table of a million names in a capture", "table", folder)


def diff(report, options):
    sides = made(options.scratch / "sides", bulk_inputs.write_diff_sides)
    traces = sides / "before.json", sides / "after.json"
    measure(report, options, "diff of 200,000 names", "diff", *traces)


def steps(report, options):
    ranks = made(options.scratch / "small-ranks", bulk_inputs.write_small_ranks)
    measure(report, options, "steps on 1,000 ranks", "steps", ranks)
    with tempfile.TemporaryDirectory() as few:
        for file in sorted(ranks.iterdir())[:FEW_RANKS]:
            Path(few, file.name).symlink_to(file.absolute())
        printed = (run_python("-c", WORKER_MEMORY, x)[0] for x in (few, ranks))
        before, after = (json.loads(text.splitlines()[-1]) for text in printed)
    report.figure(f"a worker's peak memory over {FEW_RANKS} ranks", before / 1e6, "MB")
    report.figure("a worker's peak memory over 1,000 ranks", after / 1e6, "MB")
    report.at_most(f"a worker's memory, 1,000 ranks over {FEW_RANKS}", after / before, 1.1)


BENCHMARKS = {"json": table_of_file, "capture": table_of_capture, "diff": diff, "steps": steps}


def main():
    parser = harness.parser(__doc__, replicates=3)
    parser.add_argument("--only", choices=BENCHMARKS, action="append")
    report = harness.Report()
    with harness.options_with_scratch(parser) as options:
        for name in options.only or BENCHMARKS:
            BENCHMARKS[name](report, options)
    report.show(options.json)


if __name__ == "__main__":
    main()
