"""Calls ASGI and WSGI applications as a server does, in this process."""

import asyncio

import tickline
from support.recording import record


async def call_asgi(app, path="/", method="GET", **scope):
    """The messages that it sent."""
    sent, has_read = [], False

    async def receive():
        nonlocal has_read
        if has_read:
            await asyncio.Event().wait()
        has_read = True
        return {"type": "http.request", "body": b""}

    async def send(message):
        sent.append(message)

    path, _, query = path.partition("?")
    given = {"type": "http", "method": method, "path": path, "query_string": query.encode()}
    await app({**given, "headers": [], "root_path": "", **scope}, receive, send)
    return sent


def asgi_app(handler, route="/"):
    """An application that awaits `handler()` and then answers."""

    async def app(scope, receive, send):
        scope["tickline.route"] = route
        await handler()
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"ok"})

    return tickline.asgi(app)


def serve(app, count=1, clients=1, path="/", **options):
    """The trace of this many requests from each client."""

    async def client():
        for _ in range(count):
            await asyncio.create_task(call_asgi(app, path))

    async def main():
        await asyncio.gather(*(client() for _ in range(clients)))

    return record(lambda: asyncio.run(main()), **options)


def call_wsgi(app, path="/", method="GET", **environ):
    """Its status and its body."""
    statuses = []
    environ |= {"REQUEST_METHOD": method, "PATH_INFO": path}
    body = app(environ, lambda status, *_: statuses.append(status))
    try:
        return b"".join(body), statuses[-1]
    finally:
        getattr(body, "close", lambda: None)()


def routes_of(trace):
    return {route.name: route for route in tickline.requests(trace).requests}


def route_counts(trace):
    return {name: route.count for name, route in routes_of(trace).items()}
