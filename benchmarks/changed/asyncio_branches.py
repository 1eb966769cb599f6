# scale: poll=0.3
"""Two branches of different rhythms are gathered, and the other becomes longer."""

import asyncio

import work


async def poll():
    await asyncio.sleep(work.either(0.05, 0.015))


async def watch():
    for _ in range(20):
        await poll()


async def copy():
    for _ in range(3):
        await asyncio.sleep(0.2)


async def main():
    await asyncio.gather(watch(), copy())


asyncio.run(main())
