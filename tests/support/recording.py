"""Recording in tests, and reading what was recorded."""

import os
import subprocess
import sys
import textwrap
import threading

import tickline


def record(work, **options):
    with tickline.profile(**options) as profile:
        work()
    return profile.trace


def counts(trace, raw=False):
    return {row.key: row.count for row in tickline.summarize(trace, raw)}


def without_collections(found):
    """Leave out garbage collections, which happen at unpredictable times."""
    return {name: count for name, count in found.items() if not name.startswith("gc generation")}


def spans(trace, name=None):
    """Each span as a dict, with its `end_ns`, by start."""
    rows = trace.to_pandas().sort_values("start_ns", kind="stable").to_dict("records")
    ended = [{**row, "end_ns": row["start_ns"] + row["duration_ns"]} for row in rows]
    return [row for row in ended if name in (None, row["name"])]


def mark(name, times=1):
    for _ in range(times):
        with tickline.span(name):
            pass


def on_thread(work, *arguments, name=None):
    thread = threading.Thread(target=work, args=arguments, name=name)
    thread.start()
    thread.join()


def write_script(folder, source, name="program.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


def python(*arguments, executable=sys.executable, env=None, check=True, timeout=300, **options):
    """Run a real interpreter. With `check`, it must succeed."""
    result = subprocess.run(
        [executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **{key: str(value) for key, value in (env or {}).items()}},
        **options,
    )
    assert not check or result.returncode == 0, f"exit {result.returncode}: {result.stderr}"
    return result


def run_script(folder, source, *arguments, **options):
    return python(write_script(folder, source), *arguments, cwd=folder, **options)
