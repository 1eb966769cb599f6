"""The .pftrace export against torch.profiler's, and the report against `tickline table`.

Every measurement is a fresh process. An export is timed from straight after the profile stops, so
it includes whatever work the profiler had put off.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from harness import Report, in_fresh_process, interleave, parser
from scale import MEGABYTE, record

OPERATORS = 500_000
SPANS = 10_000_000
_OPERATORS_A_ROUND = 4


def export_operators(profiler_name, suffix):
    import torch

    import tickline

    torch.set_num_threads(1)
    # With gradients, so that each operator has autograd's arguments to write.
    x = torch.ones(4, requires_grad=True)
    with (torch.profiler if profiler_name == "torch" else tickline).profile() as recording:
        for _ in range(OPERATORS // _OPERATORS_A_ROUND):
            x.add(x).mul(x).neg().sigmoid()
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        if suffix == ".json":
            recording.export_chrome_trace(path := f"{folder}/trace.json")
        else:
            tickline.export(recording.trace, path := f"{folder}/trace.pftrace")
        seconds = time.perf_counter() - began
        spans = len(tickline.load(path) if profiler_name == "torch" else recording.trace)
        assert spans == OPERATORS, spans
        return {"seconds": seconds, "size": os.path.getsize(path)}


def export_with_perfetto_package():
    """The least that the package would have to do: bare begins and ends, with no arguments."""
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

    began = time.perf_counter()
    trace = Trace()
    for index in range(2 * OPERATORS):
        packet = trace.packet.add(timestamp=1000 * index, trusted_packet_sequence_id=1)
        packet.track_event.type = 1 + index % 2
    size = len(trace.SerializeToString())
    return {"seconds": time.perf_counter() - began, "size": size}


def perfetto_export(report, replicates):
    if not report.has("torch"):
        return
    contenders = {
        "tickline": partial(in_fresh_process, export_operators, "tickline", ".pftrace"),
        "tickline as JSON": partial(in_fresh_process, export_operators, "tickline", ".json"),
        "torch": partial(in_fresh_process, export_operators, "torch", ".json"),
    }
    result = interleave(contenders, replicates)
    for name, figures in result.items():
        report.figure(f"{name}: export of {OPERATORS:,} operators", figures["seconds"] * 1e3, "ms")
        report.figure(f"{name}: size of that file", figures["size"] / MEGABYTE, "MB")
    if report.has("perfetto"):
        seconds = in_fresh_process(export_with_perfetto_package)["seconds"]
        report.figure("perfetto package: as many bare slices", seconds * 1e3, "ms")
    for work, key, bound in (("faster", "seconds", 8), ("smaller", "size", 6)):
        ratio = result["torch"][key] / result["tickline"][key]
        report.at_least(f".pftrace, {work} than torch.profiler's export", ratio, bound)
    ratio = result["torch"]["seconds"] / result["tickline as JSON"]["seconds"]
    report.at_least("Chrome export of operators, faster than torch.profiler's", ratio, 8)


def record_spans(folder):
    import tickline

    with tickline.profile(capture_dir=f"{folder}/capture") as recording:
        record(tickline.span, SPANS)
    assert len(recording.trace) == SPANS
    recording.export_chrome_trace(f"{folder}/trace.json")


def record_queued_spans(folder):
    """A tenth of these are a queue's tasks, which the report analyses and `table` does not."""
    import tickline

    with tickline.profile(capture_dir=f"{folder}/queued") as recording:
        for _ in range(SPANS // 10_000):
            for ticket in [tickline.enqueue("jobs") for _ in range(1000)]:
                with tickline.dequeue(ticket, "job"):
                    pass
            record(tickline.span, 9000)
            recording.step()
    assert len(recording.trace) == SPANS


def command_seconds(*words):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "tickline", *words], check=True, capture_output=True)
    return time.perf_counter() - began


def html_report(report, replicates):
    if not (report.has("jinja2") and report.has("plotly")):
        return
    with tempfile.TemporaryDirectory() as folder:
        in_fresh_process(record_spans, folder)
        in_fresh_process(record_queued_spans, folder)
        page = f"{folder}/report.html"
        forms = {"captured": "capture", "in JSON": "trace.json", "1 million queued": "queued"}
        for form, name in forms.items():
            commands = {
                "table": partial(command_seconds, "table", f"{folder}/{name}"),
                "report": partial(command_seconds, "report", f"{folder}/{name}", "-o", page),
            }
            seconds = interleave(commands, replicates)
            for command, taken in seconds.items():
                report.figure(f"{command} of 10 million spans, {form}", taken * 1e3, "ms")
            work = f"report of 10 million spans, {form}"
            report.at_most(f"{work}, against table", seconds["report"] / seconds["table"], 3)
            report.at_most(f"{work}, size", os.path.getsize(page) / MEGABYTE, 15, "MB")


def main():
    arguments = parser(__doc__, replicates=3).parse_args()
    report = Report()
    perfetto_export(report, arguments.replicates)
    html_report(report, arguments.replicates)
    report.show(arguments.json)


if __name__ == "__main__":
    main()
