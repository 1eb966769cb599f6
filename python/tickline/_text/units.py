"""Numbers as people read them. Times, shares and sizes are spelt as torch.profiler spells them."""

_NANOSECONDS = {"us": 1_000, "ms": 1_000_000, "s": 1_000_000_000}

TIME_UNITS = ("s", "ms", "us")


def format_time(nanoseconds: float, unit: str | None = None) -> str:
    """Three decimals of `unit`, or of the largest unit that the time fills."""
    if unit is None:
        unit = next((unit for unit in TIME_UNITS if nanoseconds >= _NANOSECONDS[unit]), "us")
    return f"{nanoseconds / _NANOSECONDS[unit]:.3f}{unit}"


def format_share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.2f}%" if whole else "NaN"


def format_bytes(count: int) -> str:
    for power, unit in ((30, "GB"), (20, "MB"), (10, "KB")):
        if abs(count) >> power:
            return f"{count / (1 << power):.2f} {unit}"
    return f"{count} B"
