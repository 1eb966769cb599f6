"""The cost of one event, beside each installed peer, interleaved in one run.

With none of the options that pick a source, it measures spans, from Python and from C++.
"""

from harness import Report, parser, positive


def main():
    options = parser(__doc__, replicates=9)
    options.add_argument("--threads", type=positive, default=1, help="threads that record spans")
    for flag, source in (
        ("--calls", "Python calls"),
        ("--torch", "PyTorch operators, and the table of a transformer's training"),
        ("--profile-memory", "PyTorch operators with profile_memory"),
        ("--record-shapes", "PyTorch operators with record_shapes"),
        ("--host-bound", "a small transformer under `tickline run`, and with every operator"),
        ("--host-bound-bytes", "what ten minutes of that transformer write"),
        ("--cuda", "CUDA launches; needs a GPU"),
    ):
        options.add_argument(flag, action="store_true", help=source)
    chosen = options.parse_args()
    report, replicates = Report(), chosen.replicates

    if chosen.calls:
        import python_calls

        python_calls.measure(report, replicates)
    if chosen.torch or chosen.profile_memory or chosen.record_shapes:
        if not report.has("torch"):
            options.error("these options need torch")
        import torch_operators

        for option in (None, "profile_memory", "record_shapes"):
            if getattr(chosen, option or "torch"):
                torch_operators.measure_added(report, replicates, option)
        if chosen.torch:
            torch_operators.measure_tables(report, min(replicates, 3))
    if chosen.host_bound or chosen.host_bound_bytes:
        if not report.has("torch"):
            return report.show(chosen.json)  # which says that torch is missing
        import host_bound

        if chosen.host_bound:
            host_bound.measure_run(report, replicates)
            host_bound.measure_every_operator(report, replicates)
        if chosen.host_bound_bytes:
            host_bound.measure_bytes(report)
    if chosen.cuda:
        import cuda_launches

        cuda_launches.measure(report, replicates)
    if not report.figures:
        import native_spans
        import python_spans

        python_spans.measure(report, replicates, chosen.threads)
        native_spans.measure(report, replicates, chosen.threads)
    return report.show(chosen.json)


if __name__ == "__main__":
    main()
