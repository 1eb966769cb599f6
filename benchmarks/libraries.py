"""A piece of work for each of five libraries, which make millions of short calls.

Run alone, it times one of them under one profiler, and prints JSON.
"""

import argparse
import contextlib
import gc
import inspect
import json
import os
import sys
import tempfile
import time

WARM_UP_SECONDS = 0.5


def highlight():
    import pygments.formatters
    import pygments.lexers

    text = inspect.getsource(argparse)
    lexer, formatter = pygments.lexers.PythonLexer(), pygments.formatters.HtmlFormatter()
    return lambda: pygments.highlight(text, lexer, formatter)


def algebra():
    import sympy

    x, y, z = sympy.symbols("x y z")

    def work():
        sympy.core.cache.clear_cache()
        sympy.factor(sympy.expand((x + y + z + 1) ** 7 * (x - y)))
        sympy.integrate(x**3 * sympy.exp(x) * sympy.sin(x), x)

    return work


def markdown():
    import markdown_it

    part = "## Part {0}\n\nSome *text* with `code` and a [link](/page/{0}).\n\n- one\n- **two**\n\n"
    text = "".join(map(part.format, range(1000)))
    return lambda: markdown_it.MarkdownIt().render(text)


def sql():
    import sqlglot

    query = (
        "SELECT a.x, SUM(b.y * {0}) AS total FROM a JOIN b ON a.id = b.id "
        "WHERE a.z IN (1, 2, {0}) GROUP BY a.x ORDER BY total DESC LIMIT 10;"
    )
    text = "".join(map(query.format, range(300)))
    return lambda: sqlglot.transpile(text, write="postgres")


def restructured_text():
    import docutils.core

    part = "Part {0}\n==========\n\nSome *text* with ``code``.\n\n- one\n- **two**\n\n"
    text = "".join(map(part.format, range(400)))
    return lambda: docutils.core.publish_string(text, writer="html")


WORK = {
    "pygments": highlight,
    "sympy": algebra,
    "markdown-it-py": markdown,
    "sqlglot": sql,
    "docutils": restructured_text,
}


def profiler_named(name, folder):
    if name.startswith("tickline"):
        import tickline

        budget = 0.02 if name == "tickline, 2%" else None
        return tickline.profile(calls="all", max_overhead=budget, capture_dir=folder)
    if name == "cProfile":
        import cProfile

        return cProfile.Profile()
    if name == "pyinstrument":
        import pyinstrument

        return pyinstrument.Profiler()
    if name == "viztracer":
        import viztracer

        tracer = viztracer.VizTracer(verbose=0, tracer_entries=5_000_000, ignore_c_function=True)
        return running(tracer)
    return contextlib.nullcontext()  # plain, or py-spy, which is outside this process


@contextlib.contextmanager
def running(tracer):
    tracer.start()
    yield
    tracer.stop()


def measure(library, profiler):
    """The work runs beforehand, so that what is paid only once is not timed.

    That is its imports, its caches, and Python 3.11's hook until that first goes off.
    """
    work, figures = WORK[library](), {}
    warm_at = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm_at:
        work()
    gc.collect()  # so that the timed pass has the same collections, however many came before it
    with tempfile.TemporaryDirectory() as folder:
        with profiler_named(profiler, folder) as profile:
            began = time.perf_counter()
            work()
            figures["seconds"] = time.perf_counter() - began
        if profiler.startswith("tickline"):
            import tickline

            rows = [row for row in tickline.summarize(profile.trace) if row.is_python_function]
            figures["bytes"] = sum(file.stat().st_size for file in os.scandir(folder))
            figures["calls"] = sum(row.count for row in rows)
            muted = len(profile.trace.metadata.get("muted_calls", ()))
            figures["exact"] = 1 - muted / len(rows)
    return figures


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
