"""Formats numbers for people. Times and shares look as they do in torch.profiler."""

import re

from tickline._model.errors import ArgumentError

_NANOSECONDS = {"us": 1_000, "ms": 1_000_000, "s": 1_000_000_000}

TIME_UNITS = ("s", "ms", "us")


def format_time(nanoseconds: float, unit: str | None = None) -> str:
    """Three decimals of `unit`, or of the largest unit that the time fills."""
    if unit is None:
        unit = next((unit for unit in TIME_UNITS if nanoseconds >= _NANOSECONDS[unit]), "us")
    return f"{nanoseconds / _NANOSECONDS[unit]:.3f}{unit}"


def format_estimate(nanoseconds: float, digits: int, unit: str | None = None) -> str:
    """A time with only this many significant digits, marked as rough."""
    return "~" + format_rounded(nanoseconds, digits, unit)


def format_rounded(nanoseconds: float, digits: int = 3, unit: str | None = None) -> str:
    """A time with only this many significant digits. A measured one deserves three."""
    rounded = float(f"{nanoseconds:.{digits}g}")
    return re.sub(r"\.?0*(?=[a-z])", "", format_time(rounded, unit), count=1)


def format_about(nanoseconds: float) -> str:
    """An estimate, for use in a sentence."""
    return f"about {format_rounded(nanoseconds, 2)}"


def parse_time(text: str) -> int:
    """Nanoseconds from a time with a unit, such as "1.5s" or "20us"."""
    found = re.fullmatch(r"(?=\.?[0-9])([0-9]{0,19})\.?([0-9]{0,19}) ?(s|ms|us|[µμ]s|ns)", text)
    if not found:
        raise ArgumentError(
            f"{text!r} is not a time; give a number and s, ms, us or ns, as in 1.5s"
        )
    whole, fraction, unit = found.groups()
    scale = 1 if unit == "ns" else _NANOSECONDS.get(unit, _NANOSECONDS["us"])
    return int(whole + fraction) * scale // int(10 ** len(fraction))


def format_share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.2f}%" if whole else "NaN"


def format_bytes(count: int) -> str:
    """In powers of 1024. Bandwidths are in GB/s, which are powers of 1000."""
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if abs(count) >> power:
            return f"{count / (1 << power):.2f} {unit}"
    return f"{count} B"


def format_bytes_as_torch(count: int) -> str:
    """torch.profiler also divides by 1024, but calls the units KB, MB and GB."""
    return format_bytes(count).replace("iB", "B")
