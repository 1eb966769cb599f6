# scale: request=0.5
"""Requests are limited by a semaphore, and their wait gets shorter."""

import asyncio

import work


async def request():
    await asyncio.sleep(work.either(0.1, 0.05))


def parse():
    work.compute(2)


async def crawl(limit):
    async with limit:
        await request()
        parse()


async def main():
    limit = asyncio.Semaphore(5)
    await asyncio.gather(*(crawl(limit) for _ in range(60)))


asyncio.run(main())
