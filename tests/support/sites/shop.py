"""What the three sites share. With FIXED=1 each planted problem has its fix.

A comment names the line of each problem, for `serving.planted_line`.
"""

import itertools
import os
import sqlite3
import threading

import tickline

FIXED = os.environ.get("FIXED") == "1"
DATABASE = os.path.join(os.environ["SITE_FOLDER"], "fixed.db" if FIXED else "shop.db")
BACKEND = os.environ.get("BACKEND")

_local = threading.local()
_recorders = []
_served = itertools.count(1)

if os.environ.get("OTEL"):
    from opentelemetry import trace
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
    from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
    from opentelemetry.sdk.trace import TracerProvider

    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(tickline.opentelemetry.SpanProcessor())
    SQLite3Instrumentor().instrument()
    HTTPXClientInstrumentor().instrument()
if os.environ.get("LISTEN"):
    tickline.listen()


def switch(threshold):
    """Stops the flight recorder, and starts another unless the threshold is "off"."""
    while _recorders:
        _recorders.pop().stop()
    if threshold != "off":
        folder = os.environ["INCIDENTS"]
        _recorders.append(tickline.profile(keep_slow=threshold, capture_dir=folder, sample_hz=200))
        _recorders[0].start()
    return {"pid": os.getpid()}


def cursor():
    if not hasattr(_local, "connection"):
        _local.connection = sqlite3.connect(DATABASE)
    return _local.connection.cursor()


def books_with_authors():
    db = cursor()
    if FIXED:
        query = "SELECT title, name FROM book JOIN author ON author.id = book.author_id"
        return db.execute(query).fetchall()
    rows = []
    for title, author in db.execute("SELECT title, author_id FROM book").fetchall():
        query = f"SELECT name FROM author WHERE id = {author}"
        rows.append((title, db.execute(query).fetchone()[0]))  # planted: rows
    return rows


def orders_of(customer):
    query = "SELECT id, total FROM sale WHERE customer = ?"
    return cursor().execute(query, (customer,)).fetchall()  # planted: index


def compute(rounds):
    return sum(number * number for number in range(rounds))


def price():
    if next(_served) % 100 == 0 and not FIXED:
        sum(range(8_000_000))  # planted: rare
    return compute(10_000)
