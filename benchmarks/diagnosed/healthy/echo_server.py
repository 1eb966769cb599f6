"""An asyncio server and its clients, on loopback."""

import asyncio
import json


async def serve(reader, writer):
    while line := await reader.readline():
        await asyncio.sleep(0.005)
        writer.write(json.dumps(json.loads(line)).encode() + b"\n")
    writer.close()


async def ask(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for number in range(150):
        writer.write(json.dumps({"number": number}).encode() + b"\n")
        await reader.readline()
    writer.close()


async def main():
    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(ask(port) for _ in range(10)))


asyncio.run(main())
