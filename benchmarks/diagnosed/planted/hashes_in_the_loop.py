# expect: code=event_loop_blocked
"""A server's handlers hash passwords on the event loop."""

import asyncio
import hashlib

from fix import FIXED


def check_password(password):
    return hashlib.pbkdf2_hmac("sha256", password, b"salt", 150_000)  # at fault


async def serve(reader, writer):
    given = await reader.readline()
    writer.write(await asyncio.to_thread(check_password, given) if FIXED else check_password(given))
    writer.close()


async def log_in(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"secret\n")
    await reader.read()
    writer.close()


async def main():
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(log_in(port) for _ in range(30)))


asyncio.run(main())
