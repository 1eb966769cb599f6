"""Compress and hash every source file of Python's standard library on a pool of threads.

    tickline run examples/archive_files.py

After each batch the main thread updates an index on its own, and meanwhile the pool starves.
"""

import hashlib
import re
import sys
import sysconfig
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tickline

BATCH_FILES = 100
WORKERS = 2


def source_files(root):
    skipped = {"site-packages", "dist-packages", "test"}
    packages = [path for path in root.iterdir() if path.is_dir() and path.name not in skipped]
    return sorted([*root.glob("*.py"), *(path for p in packages for path in p.rglob("*.py"))])


def read(path):
    with tickline.memcpy("FileToHost", nbytes=path.stat().st_size):
        return path.read_bytes()


def archive(data):
    with tickline.span("compress", size=len(data)):
        packed = zlib.compress(data)
    with tickline.span("hash"):
        return hashlib.sha256(packed).hexdigest(), len(packed)


def update_index(index, contents):
    for data in contents:
        index.update(re.findall(rb"\w+", data.lower()))


def main(root):
    paths = source_files(root)
    index, read_bytes, packed_bytes = Counter(), 0, 0
    with ThreadPoolExecutor(WORKERS, thread_name_prefix="archiver") as pool:
        for first in range(0, len(paths), BATCH_FILES):
            contents = [read(path) for path in paths[first : first + BATCH_FILES]]
            for _digest, size in pool.map(archive, contents):
                packed_bytes += size
            read_bytes += sum(map(len, contents))
            tickline.counter("packed bytes", packed_bytes)
            update_index(index, contents)
    print(
        f"{len(paths)} files, {read_bytes:,} bytes packed to {packed_bytes:,}; {len(index):,} words"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else sysconfig.get_path("stdlib")))
