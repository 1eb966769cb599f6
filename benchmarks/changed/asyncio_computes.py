# scale: decode=0.25
"""Tasks sleep side by side, but compute one at a time."""

import asyncio

import work


def decode():
    work.compute(work.either(8, 2))


async def client():
    for _ in range(10):
        await asyncio.sleep(0.05)
        decode()


async def main():
    await asyncio.gather(*(client() for _ in range(12)))


asyncio.run(main())
