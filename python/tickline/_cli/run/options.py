"""The options that `run` and `attach` share."""

import argparse
import re

from tickline._io.formats import export_suffixes
from tickline._model.errors import ArgumentError
from tickline._record.settings import DEFAULT_SAMPLE_HZ, checked_sample_hz, checked_threshold


def add_recording_options(parser: argparse.ArgumentParser) -> None:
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
        default="2%",
        metavar="PERCENT",
        help="record only as many calls and operators as cost this share of the run; off gives "
        "exact counts (default: %(default)s)",
    )
    parser.add_argument(
        "--sample-hz",
        type=_rate,
        default=DEFAULT_SAMPLE_HZ,
        metavar="N",
        help="sample each thread's line and state N times a second; 0 takes no samples "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--keep-slow",
        type=_threshold,
        metavar="TIME",
        help="keep only the stretch around each request or step that takes longer, such as 200ms",
    )


def _threshold(text: str) -> str:
    try:
        checked_threshold(text)
    except ArgumentError as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("keep_slow ")) from None
    return text


def _rate(text: str) -> float:
    try:
        return checked_sample_hz(float(text) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else text)
    except ArgumentError as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("sample_hz ")) from None


def _share(text: str) -> float | None:
    if text == "off":
        return None
    # The sign is required, because a bare 0.5 could mean 50% or 0.5%.
    if not re.fullmatch(r"(\d{1,2}(\.\d+)?|\.\d+) ?%", text) or not float(text[:-1]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a percentage between 0 and 100; write it with its sign, as in 2%"
        )
    return float(text[:-1]) / 100
