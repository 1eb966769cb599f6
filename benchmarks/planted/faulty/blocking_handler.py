# expect: code=event_loop_blocked name=look_up
"""A handler looks something up with a blocking call."""

import asyncio
import time


def look_up(key):
    time.sleep(0.02)
    return key


async def handle(key):
    await asyncio.sleep(0.005)
    return look_up(key)


async def main():
    await asyncio.gather(*map(handle, range(50)))


asyncio.run(main())
