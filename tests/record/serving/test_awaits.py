"""Which earlier `await` each one has to follow, as read from its function's bytecode."""

import asyncio
import textwrap

import pytest

from tickline._model.requests import EVERYTHING as ALL
from tickline._record.serving.awaits import needs_of


def needs_in(body):
    """For each time that the coroutine is suspended. Its first statement is on line 2."""

    class Context:
        async def __aenter__(self):
            await asyncio.sleep(0)

        async def __aexit__(self, *_):
            pass

    async def get(*_):
        await asyncio.sleep(0)
        return [1]

    exec("async def f():\n" + textwrap.indent(body, " "), names := {"get": get, "Context": Context})
    coroutine, found = names["f"](), []
    for _ in coroutine.__await__():
        found.append(needs_of(coroutine.cr_code, coroutine.cr_frame.f_lasti))
    return found


@pytest.mark.parametrize(
    ("body", "needs"),
    [
        ("a = await get()\nb = await get()\nreturn a, b", [0, 0]),
        ("a = await get()\nb = await get(a)", [0, 2]),
        ("a = await get()\nb = a[0] + 1\nawait get(b)", [0, 2]),
        ("a = await get()\nb = await get()\nawait get(a)\nawait get(a, b)", [0, 0, 2, 3]),
        ("a = await get()\na = 1\nawait get(a)", [0, 0]),
        ("a, b = await get(), 1\nawait get(a)", [0, 2]),
        ("await get(await get())", [0, 2]),
        ("if not await get():\n return\nawait get()", [0, 2]),
        ("a = await get()\nfor x in a:\n await get(x)", [0, 2]),
        ("a = await get()\nawait get([x for x in a])", [0, 2]),
        ("a = await get()\nawait get(lambda: a)", [0, 2]),
        ("a = {}\na['b'] = await get()\nawait get(a)", [0, 3]),
        ("a = []\na.append(await get())\nawait get(a)", [0, 3]),
        ("a = []\nfor x in 1, 2:\n a.append(await get(x))", [0, 0]),
        ("a = {}\nfor x in 1, 2:\n a[x] = await get(x)", [0, 0]),
        ("a = []\nb = await get()\na.append(b)\nawait get(a)", [0, 3]),
        ("a = 1\nawait get(a)\nawait get(a)", [0, 0]),
        ("a = 0\nfor x in 1, 2:\n a = await get(a)", [4, 4]),
        ("n = 1\nwhile n:\n n = 0\n await get()", [ALL]),
        ("async with Context():\n pass", [ALL]),
    ],
)
def test_needs(body, needs):
    assert needs_in(body) == needs
