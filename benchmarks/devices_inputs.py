"""Makes the inputs of devices.py. Each operator launches one task, which makes three events."""

import random
import shutil
import sqlite3
from contextlib import closing
from typing import NamedTuple

TASKS = 333_334
_PROCESSES, _NAMES, _UNKEPT_ROWS = 2, 200, 1_500_000

_ON_STREAM = "start, end, deviceId, contextId, streamId, correlationId, globalPid"
_TABLES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_ON_STREAM}, demangledName, shortName, registersPerThread, "
    "gridX, gridY, gridZ, blockX, blockY, blockZ",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_ON_STREAM}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "NVTX_EVENTS": "start, end, eventType, globalTid, text, textId",
}


class Task(NamedTuple):
    number: int
    process: int
    stream: int
    name: int
    launched: int
    start: int
    end: int


def _tasks():
    """The queues fill and run dry by turns, so that there is idle time to explain."""
    chance, free_at = random.Random(0), {}
    for number in range(TASKS):
        process, stream = number % _PROCESSES, chance.choice((7, 7, 7, 8))
        launched = 10_000 * number
        start = max(launched + 6000, free_at.get((process, stream), 0))
        end = free_at[process, stream] = start + chance.randrange(2000, 40_000)
        yield Task(number, process, stream, chance.randrange(_NAMES), launched, start, end)


def _rows(task):
    process = (1 << 48) | ((100 + task.process) << 24)
    thread, correlation = process | (100 + task.process), task.number // _PROCESSES + 1
    place = task.start, task.end, task.process, 1, task.stream, correlation, process
    is_copy = task.name < _NAMES // 10
    if is_copy:
        yield "CUPTI_ACTIVITY_KIND_MEMCPY", (*place, 4096 * task.name, 1, 1, 2)
    else:
        shape = 32, task.name, 1, 1, 128, 1, 1
        yield "CUPTI_ACTIVITY_KIND_KERNEL", (*place, task.name, task.name, *shape)
    call = task.launched, task.launched + 4000, thread, correlation, _NAMES + is_copy
    yield "CUPTI_ACTIVITY_KIND_RUNTIME", call
    text = f"aten::op{task.name}, op_id = {task.number}"  # as torch's emit_nvtx writes it
    yield "NVTX_EVENTS", (task.launched - 2000, task.launched + 5000, 59, thread, text, None)


def write_export(path):
    names = [f"void kernel_{number}<float>(float*)" for number in range(_NAMES)]
    names += ["cudaLaunchKernel_v7000", "cudaMemcpyAsync_v3020"]
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(names))
        for table, columns in _TABLES.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
        for task in _tasks():
            for table, row in _rows(task):
                database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)


def pad_export(source, path):
    """Add what sampling the CPU adds to an export: symbols, and a table that is not read."""
    numbers = range(1000, 1000 + _UNKEPT_ROWS)
    with closing(sqlite3.connect(shutil.copyfile(source, path))) as database, database:
        database.execute("CREATE TABLE COMPOSITE_EVENTS (start, globalTid)")
        database.executemany("INSERT INTO COMPOSITE_EVENTS VALUES (?, 1)", zip(numbers))
        database.executemany("INSERT INTO StringIds VALUES (?, hex(zeroblob(30)))", zip(numbers))
