"""CUDA's kernels, copies, memsets and calls, under the names that Kineto gives them."""

from __future__ import annotations

import re

from tickline._io.nsight.assembly import Assembly, distinct
from tickline._io.nsight.database import Columns, decoded
from tickline._model.columns import Events, Int32s, Int64s
from tickline._model.kinds import Extra, Kind
from tickline._model.trace import Label

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSETS = "CUPTI_ACTIVITY_KIND_MEMSET"
GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"  # it has the driver's calls too
OVERHEADS = ("CUPTI_ACTIVITY_KIND_OVERHEAD", "PROFILER_OVERHEAD")

ON_STREAM = ("start", "end", "deviceId", "streamId", "correlationId", "globalPid")

_SHAPE = ("gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ", "registersPerThread")
# By copyKind, for an export that has no table of them. The last three are of unified memory.
_DIRECTIONS = dict(
    enumerate(
        (
            *("HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"),
            *("HtoD", "DtoH", "DtoD"),
        ),
        start=1,
    )
)
_MEMORY_KINDS = dict(
    enumerate(
        ("Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static")
    )
)
_DIRECTION = re.compile(r"_([HDAP])TO([HDAP])$")
# As in cudaLaunchKernel_v7000. The _v2 of cuMemAlloc_v2 is part of its real name.
_API_VERSION = re.compile(r"_v\d{4,}$")
_DRIVER_CALL = re.compile(r"cu[A-Z]")


def kernels(assembly: Assembly) -> Events:
    database = assembly.database
    present = database.columns_of(KERNELS)
    name = (
        "shortName"
        if "shortName" in present and "demangledName" not in present
        else "demangledName"
    )
    with_shapes = assembly.keep_args and present.issuperset(_SHAPE)
    table = database.integers(KERNELS, *ON_STREAM, name, *(_SHAPE if with_shapes else ()))
    extras = {}
    if with_shapes:
        which, shapes = distinct(*(table.pop(column) for column in _SHAPE))
        sets = [{"grid": x[:3], "block": x[3:6], "registers per thread": x[6]} for x in shapes]
        extras[Extra.ARGS] = assembly.argument_ids(sets)[which]
    label = assembly.named(table[name], lambda text: Label(text, Kind.KERNEL))
    return _tasks(assembly, table, label, extras)


def copies(assembly: Assembly) -> Events:
    database = assembly.database
    table = database.integers(
        COPIES, *ON_STREAM, "bytes", "copyKind", optional=("srcKind", "dstKind")
    )
    directions = _DIRECTIONS | {
        kind: f"{found[1]}to{found[2]}"
        for kind, name in database.rows("ENUM_CUDA_MEMCPY_OPER", "id", "name")
        if (found := _DIRECTION.search(decoded(name)))
    }

    def label_for(kind: int, source: int, target: int) -> Label:
        route = " -> ".join(_MEMORY_KINDS.get(memory, "Unknown") for memory in (source, target))
        return Label(f"Memcpy {directions.get(kind, 'unknown')} ({route})", Kind.DEVICE_COPY)

    which, kinds = distinct(table["copyKind"], table["srcKind"], table["dstKind"])
    label = assembly.label_ids(label_for(*kind) for kind in kinds)[which]
    return _tasks(assembly, table, label, {Extra.BYTES: table["bytes"]})


def memsets(assembly: Assembly) -> Events:
    table = assembly.database.integers(MEMSETS, *ON_STREAM, optional=("bytes", "memKind"))
    which, kinds = distinct(table["memKind"])
    names = (f"Memset ({_MEMORY_KINDS.get(kind, 'Unknown')})" for (kind,) in kinds)
    label = assembly.label_ids(Label(name, Kind.MEMSET) for name in names)[which]
    return _tasks(assembly, table, label, {Extra.BYTES: table["bytes"]})


def graphs(assembly: Assembly) -> Events:
    """By default Nsight records a graph's launch as a whole, and none of its kernels."""
    table = assembly.database.integers(GRAPHS, *ON_STREAM, optional=("graphId",))
    which, ids = distinct(table["graphId"])
    label = assembly.label_ids(Label(f"CUDA graph {id_}", Kind.KERNEL) for (id_,) in ids)[which]
    assembly.counts["graphs_as_tasks"] = len(label)
    return _tasks(assembly, table, label, {})


def calls(assembly: Assembly) -> Events:
    def label_for(name: str) -> Label:
        kind = Kind.DRIVER if _DRIVER_CALL.match(name) else Kind.RUNTIME
        return Label(_API_VERSION.sub("", name), kind)

    columns = "start", "end", "globalTid", "correlationId", "nameId"
    table = assembly.database.integers(CALLS, *columns)
    track = assembly.threads(table["globalTid"])
    extras = {Extra.CORRELATION: assembly.correlations(table["correlationId"], track)}
    return assembly.events(table, assembly.named(table["nameId"], label_for), track, extras)


def overheads(assembly: Assembly, name: str) -> Events:
    table = assembly.database.integers(name, "start", "end", optional=("globalTid", "nameId"))
    label = assembly.named(table["nameId"], lambda text: Label(text, Kind.OVERLAY, "overhead"))
    return assembly.events(table, label, assembly.threads(table["globalTid"]), {})


def _tasks(
    assembly: Assembly, table: Columns, label: Int32s, extras: dict[Extra, Int64s]
) -> Events:
    track = assembly.streams(table)
    extras[Extra.CORRELATION] = assembly.correlations(table["correlationId"], track)
    return assembly.events(table, label, track, extras)
