"""The keys that a summary can be sorted by, for one trace and across ranks alike."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from tickline._analysis.summary.rows import COST_NAMES, Row
from tickline._model.errors import SortKeyError


class Measure(NamedTuple):
    """The number that a key sorts by, as a column of the JSON rows."""

    column: str
    is_per_call: bool = False

    @property
    def name(self) -> str:
        return f"mean_{self.column}" if self.is_per_call else self.column


# Each key is an attribute of a row. Those that are not numbers have no measure.
_TORCH_KEYS = {
    "self_cpu_time_total": Measure("self_ns"),
    "cpu_time_total": Measure("total_ns"),
    "cpu_time": Measure("total_ns", is_per_call=True),
    "self_device_time_total": Measure("self_device_ns"),
    "device_time_total": Measure("device_ns"),
    "device_time": Measure("device_ns", is_per_call=True),
}
SORT_KEYS: dict[str, Measure | None] = {
    **_TORCH_KEYS,
    **{name: Measure(name) for name in COST_NAMES},
    **dict.fromkeys(("key", "input_shapes", "overload_name", "stack", "node_id", "scope")),
}


def sort_key(given: str) -> str:
    """Its entry in SORT_KEYS. As in torch, a key may name a kind of device in place of `device`."""
    key = str(given)
    for device in ("cuda", "xpu", "privateuse1"):
        key = key.replace(device, "device")
    if key not in SORT_KEYS:
        useful = ", ".join(name for name, measure in SORT_KEYS.items() if measure or name == "key")
        raise SortKeyError(f"cannot sort by {given!r}; use one of: {useful}")
    return key


def sorted_rows(rows: Sequence[Row], sort_by: str | None) -> list[Row]:
    """Largest first or, without a key, in the order given."""
    if sort_by is None:
        return list(rows)
    return sorted(rows, key=attrgetter(sort_key(sort_by)), reverse=True)
