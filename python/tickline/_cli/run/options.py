"""The options that `run` and `attach` share."""

import argparse
import re

from tickline._io.formats import export_suffixes


def add_recording_options(parser: argparse.ArgumentParser, max_overhead: str | None) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=f"save a file that ends in {export_suffixes()}"
    )
    parser.add_argument(
        "--calls",
        choices=["none", "own", "all"],
        default="own",
        help="which Python calls to trace; own (the default) is all but libraries'",
    )
    parser.add_argument(
        "--max-overhead",
        type=_share,
        default=max_overhead or "off",
        metavar="PERCENT",
        help="mute the hottest small functions, so that tracing calls costs this share of the run, "
        "as in 2%%; or off (default: %(default)s)",
    )


def _share(text: str) -> float | None:
    if text == "off":
        return None
    # The sign is required, because a bare 0.5 could mean 50% or 0.5%.
    if not re.fullmatch(r"(\d{1,2}(\.\d+)?|\.\d+) ?%", text) or not float(text[:-1]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a percentage between 0 and 100; write it with its sign, as in 2%"
        )
    return float(text[:-1]) / 100
