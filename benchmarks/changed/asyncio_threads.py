# scale: query=0.3
"""An event loop hands blocking calls to threads, beside a ticking task."""

import asyncio

import work


def query():
    work.pause(work.either(100, 30))


async def tick():
    while True:
        await asyncio.sleep(0.02)


async def handle():
    for _ in range(10):
        await asyncio.to_thread(query)
        await asyncio.sleep(0.02)


async def main():
    ticking = asyncio.create_task(tick())
    await asyncio.gather(*(handle() for _ in range(3)))
    ticking.cancel()


asyncio.run(main())
