"""Exports of Nsight Systems built by hand, with the columns that tickline reads."""

import sqlite3
from collections import defaultdict
from contextlib import closing

CUPTI = "CUPTI_ACTIVITY_KIND_"


def global_id(pid, tid=0):
    return (1 << 48) | (pid << 24) | tid


class Export:
    def __init__(self):
        self.strings = {}
        self.tables = defaultdict(list)

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def row(self, table, **cells):
        self.tables[table].append(cells)
        return self

    def task(self, kind, start, end, correlation, pid=10, device=0, stream=7, **cells):
        place = {"globalPid": global_id(pid), "deviceId": device, "streamId": stream}
        times = {"start": start, "end": end}
        return self.row(CUPTI + kind, **times, **place, correlationId=correlation, **cells)

    def kernel(self, start, end, correlation, name="gemm", **where):
        return self.task(
            "KERNEL", start, end, correlation, demangledName=self.string(name), **where
        )

    def call(self, start, end, correlation, name="cudaLaunchKernel_v7000", pid=10, tid=None):
        return self.row(
            CUPTI + "RUNTIME",
            start=start,
            end=end,
            globalTid=global_id(pid, tid or pid),
            correlationId=correlation,
            nameId=self.string(name),
        )

    def nvtx(self, start, end, text, kind=59, pid=10, tid=None, **cells):
        thread = global_id(pid, tid or pid)
        cells = {"eventType": kind, "text": text, "globalTid": thread, **cells}
        return self.row("NVTX_EVENTS", start=start, end=end, **cells)

    def save(self, path):
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
            database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(self.strings))
            for name, rows in self.tables.items():
                table = '"' + name.replace('"', '""') + '"'
                columns = list(dict.fromkeys(key for row in rows for key in row))
                database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
                database.executemany(
                    f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})",
                    [[row.get(column) for column in columns] for row in rows],
                )
        return path
