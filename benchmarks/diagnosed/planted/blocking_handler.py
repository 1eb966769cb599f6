# expect: code=event_loop_blocked
"""A handler looks something up with a blocking call."""

import asyncio
import time

from fix import FIXED


def look_up(key):
    time.sleep(0.02)  # at fault
    return key


async def handle(key):
    await asyncio.sleep(0.005)
    return await asyncio.to_thread(look_up, key) if FIXED else look_up(key)


async def main():
    await asyncio.gather(*map(handle, range(50)))


asyncio.run(main())
