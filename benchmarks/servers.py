"""Real servers on loopback: their requests' times, findings and predictions, and keep_slow's cost.

The sites and their planted problems are those of the tests, in tests/support/sites.
"""

import shutil
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import harness
import tickline

sys.path.append(str(harness.ROOT / "tests"))
from support.serving import (
    PROBLEMS,
    Connection,
    Server,
    ask,
    backend,
    make_databases,
    planted_line,
)

STACKS = ("fastapi-asyncio", "fastapi-uvloop", "flask", "django")
SECONDS = 1.5  # of load, for each recording


def load(server, problem, clients):
    """A second and a half of it, in whole hundreds for the one request in a hundred."""
    times, began = [], time.monotonic()
    while time.monotonic() - began < SECONDS or len(times) < 40:
        times += ask(server.port, PROBLEMS[problem][0], 400 if problem == "rare" else 40, clients)
    return times


def recorded(stack, folder, problem, clients, *, attach=False, **variables):
    """The trace, and the clients' own times."""
    trace = folder / "trace.json"
    variables |= {"OTEL": "1"} if problem == "rows" else {}
    with backend() as address:
        if attach:
            with Server(stack, folder, LISTEN=1, BACKEND=address, **variables) as server:
                with server.attached("-o", trace):
                    times = load(server, problem, clients)
        else:
            with Server(stack, folder, ["-o", trace], BACKEND=address, **variables) as server:
                times = load(server, problem, clients)
    return tickline.load(trace), times


def cases():
    return [(x, problem) for x in STACKS for problem in PROBLEMS if planted_line(x, problem)]


def names_it(finding, stack, problem):
    lines = [(line.file, line.line) for line in finding.lines[:1]]
    return lines == [planted_line(stack, problem)]


def diagnoses(report, folder):
    """At one connection under `run`, the prediction is also set beside the real fix."""
    right, count_errors, time_errors, prediction_errors = [], [], [], []
    for stack, problem in cases():
        for attach in (False, True):
            for clients in (1, 8):
                trace, times = recorded(stack, folder, problem, clients, attach=attach)
                first = next(iter(tickline.explain(trace).findings), None)
                right.append(bool(first) and names_it(first, stack, problem))
                case = f"{stack}, {problem}, {clients}, {'attach' if attach else 'run'}"
                print(
                    case,
                    first and first.code,
                    "" if right[-1] else f"WRONG {first}",
                    file=sys.stderr,
                )
                route = tickline.requests(trace).requests[0]
                count_errors.append(abs(route.count - len(times)))
                if clients == 1:
                    time_errors += errors_of(route, times, case)
                if clients == 1 and not attach and right[-1]:
                    fixed = recorded(stack, folder, problem, 1, FIXED=1)[0]
                    real = tickline.requests(fixed).requests[0].p50_ns
                    prediction_errors.append(abs(first.predicted_ns / real - 1) * 100)
                    change = f"{first.latency_ns / 1e6:.2f} ms became {real / 1e6:.2f}"
                    what = f"{stack}, {problem}: {change}; predicted"
                    report.figure(what, 100 * (first.predicted_ns / real - 1), "% off")
    report.at_most(
        "Requests that the trace and the clients count differently", sum(count_errors), 0, ""
    )
    within = sum(error <= 1 for error in time_errors)
    report.at_least(
        "Medians, p99s and maxima within 1 ms or 5% of the client's", within, len(time_errors), ""
    )
    report.at_least("First findings that name the planted line", sum(right), len(right), "")
    within = sum(error <= 20 for error in prediction_errors)
    report.at_least(
        "Predicted medians within 20% of the real fix", within, len(prediction_errors), ""
    )


def errors_of(route, times, case):
    """Each as a multiple of what is allowed."""
    seen = np.percentile(times, [50, 99, 100], method="inverted_cdf")
    ours = route.p50_ns, route.p99_ns, route.max_ns
    errors = [abs(a - b) / max(1e6, 0.05 * b) for a, b in zip(ours, seen, strict=True)]
    if max(errors) > 1:
        print(f"{case}: {ours} against the client's {seen}", file=sys.stderr)
    return errors


def rate(connections, path, seconds):
    """Requests a second, with one always waiting on each connection."""
    for connection in connections:
        connection.send(path)
    count, began = 0, time.perf_counter()
    while (took := time.perf_counter() - began) < seconds:
        for connection in connections:
            connection.receive()
            connection.send(path)
        count += len(connections)
    for connection in connections:
        connection.receive()
        connection.close()
    return count / took


def rounds_for(port, nanoseconds):
    """How many rounds of the site's sum make its request take this long."""
    short, long = (statistics.median(ask(port, f"/work/{x}", 200)) for x in (0, 30_000))
    return round(30_000 * (nanoseconds - short) / (long - short))


def overhead(report, folder, replicates):
    """One process turns its recorder on and off, since two processes differ by more than that."""
    for stack in ("fastapi-uvloop", "fastapi-asyncio", "flask-one-worker"):
        with Server(stack, folder, INCIDENTS=folder / "incidents") as server:
            connections = [Connection(server.port) for _ in range(8)]
            handlers = (
                ("hello", "/hello", 5),
                ("1 ms", f"/work/{rounds_for(server.port, 1e6)}", 2),
            )
            for name, path, bound in handlers:
                ratios = []
                for round_ in range(replicates):
                    rates = {}
                    for threshold in ("off", "200ms")[:: -1 if round_ % 2 else 1]:
                        ask(server.port, f"/switch/{threshold}", 1)
                        rate(connections, path, 0.05)
                        rates[threshold] = rate(connections, path, 0.25)
                    ratios.append(rates["200ms"] / rates["off"])
                low, high = (100 * (1 - x) for x in harness.interval_of([ratios])[::-1])
                report.figure(
                    f"{stack}, {name}, unrecorded ({low:.1f}% to {high:.1f}% fewer with it)",
                    rates["off"],
                    "requests/s",
                )
                fewer = 100 * (1 - statistics.median(ratios))
                report.at_most(
                    f"Fewer requests with keep_slow and samples: {stack}, {name}", fewer, bound, "%"
                )


def pause(report, folder):
    """The slowest request in the tenth of a second after a slow one, with saving and without."""
    worst = {"50ms": [], "50s": []}
    with Server("fastapi-uvloop", folder, INCIDENTS=folder / "incidents") as server:
        with closing(Connection(server.port)) as connection:
            for threshold in [*worst] * 4:
                connection.get(f"/switch/{threshold}")
                for _ in range(10):
                    rate([Connection(server.port) for _ in range(8)], "/hello", 0.3)
                    connection.get("/sleep/60")
                    times = [connection.get("/hello") for _ in range(700)]
                    worst[threshold].append(max(times))
    saving, plain = (statistics.median(times) / 1e6 for times in worst.values())
    report.figure("Slowest request while saving, of all 40 saves", max(worst["50ms"]) / 1e6, "ms")
    report.figure("Slowest request without saving, in as many", max(worst["50s"]) / 1e6, "ms")
    report.at_most("Added to the slowest request during a save, median", saving - plain, 2, "ms")


def million(report, folder):
    """One request in 2,000 is slow. The ring is full by the half-way mark."""
    incidents, sizes = folder / "million", []
    with Server("fastapi-uvloop", folder, INCIDENTS=incidents) as server:
        ask(server.port, "/switch/20ms", 1)
        connections = [Connection(server.port) for _ in range(8)]
        for thousands in range(2, 1001, 2):
            for _ in range(250):
                for connection in connections:
                    connection.send("/hello")
                for connection in connections:
                    connection.receive()
            connections[0].get("/sleep/25")
            if thousands in (600, 1000):
                status = Path(f"/proc/{server.process.pid}/status").read_text()
                resident = int(status.partition("VmRSS:")[2].split()[0]) / 1024
                sizes.append((resident, sum(x.stat().st_size for x in incidents.iterdir()) / 2**20))
    counts = {note.code: note.count for note in tickline.load(incidents).notes}
    report.figure("Resident after a million requests", sizes[1][0], "MiB")
    report.figure(
        f"Saved, of {counts['kept_slow'] + counts['slow_passed_over']} slow ones",
        counts["kept_slow"],
        "",
    )
    report.figure("Saved files after 600,000 requests", sizes[0][1], "MiB")
    report.at_most(
        "Growth of memory from 600,000 requests to a million", sizes[1][0] - sizes[0][0], 1, "MiB"
    )
    report.at_most("Saved files after a million requests", sizes[1][1], 256, "MiB")


def main():
    parser = harness.parser(__doc__, replicates=100)
    parts = {"diagnoses": diagnoses, "overhead": overhead, "pause": pause, "million": million}
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    report = harness.Report()
    with harness.options_with_scratch(parser) as options:
        folder = options.scratch / "servers"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        make_databases(folder)
        for name in options.only:
            parts[name](report, folder, *[options.replicates] * (name == "overhead"))
    report.show(options.json)


if __name__ == "__main__":
    main()
