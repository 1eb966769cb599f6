"""The cost of one event, beside each installed peer, interleaved in one run."""

import native_spans
import python_spans
from harness import Report, parser, positive


def main():
    options = parser(__doc__, replicates=9)
    options.add_argument("--threads", type=positive, default=1, help="threads that record at once")
    arguments = options.parse_args()

    report = Report()
    python_spans.measure(report, arguments.replicates, arguments.threads)
    native_spans.measure(report, arguments.replicates, arguments.threads)
    report.show(arguments.json)


if __name__ == "__main__":
    main()
