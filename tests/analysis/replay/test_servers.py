"""Real servers on loopback, whose clients are not in the trace."""

import socket
import subprocess
import sys
import time
from collections import deque

import pytest

import tickline
from support.recording import python, write_script
from support.replay import assert_replays_exactly
from support.traces import note_counts

REQUESTS = 48
SERVER = f"""
    import asyncio, importlib, sys, time
    from concurrent.futures import ThreadPoolExecutor

    def look_up():
        time.sleep(0.02)

    async def main():
        pool, answered, done = ThreadPoolExecutor(1), [], asyncio.Event()

        async def answer(reader, writer):
            await asyncio.get_running_loop().run_in_executor(pool, look_up)
            writer.close()
            answered.append(writer)
            if len(answered) == {REQUESTS}:
                done.set()

        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        print(server.sockets[0].getsockname()[1], flush=True)
        # uvicorn's main task also looks at a flag ten times a second.
        while not done.is_set():
            await asyncio.sleep(0.1)

    importlib.import_module(sys.argv[1]).run(main())
"""
CRAWLER = """
    import asyncio

    async def fetch(limit):
        async with limit:
            await asyncio.sleep(0.02)

    async def main():
        limit = asyncio.Semaphore(5)
        for _ in range(3):
            await asyncio.gather(*(fetch(limit) for _ in range(20)))

    asyncio.run(main())
"""
WAITS_FOR_A_PROGRAM = """
    import asyncio

    async def main():
        child = await asyncio.create_subprocess_exec("sleep", "1")
        await child.wait()

    asyncio.run(main())
"""
WARNING = "with `tickline gate`"


def ask_twelve_at_a_time(port):
    """This uses no threads, which a busy machine may start too slowly to make a backlog."""
    asking = deque()
    for sent in range(1, REQUESTS + 1):
        asking.append(socket.create_connection(("127.0.0.1", port), timeout=60))
        while len(asking) >= (12 if sent < REQUESTS else 1):
            with asking.popleft() as connection:
                connection.recv(1)
        time.sleep(0.0003)  # only a pause shows that uvloop was idle


@pytest.fixture(scope="module", params=["asyncio", "uvloop"])
def served(request, tmp_path_factory):
    """The trace of a server with one worker, whose twelve clients each wait for their answer."""
    pytest.importorskip(request.param)
    folder = tmp_path_factory.mktemp("server")
    command = [sys.executable, "-m", "tickline", "run", "-o", folder / "trace.json"]
    command += [write_script(folder, SERVER), request.param]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ask_twelve_at_a_time(int(server.stdout.readline()))
            server.communicate(timeout=120)
        finally:
            server.terminate()
    return tickline.load(folder / "trace.json")


def recorded(folder, source):
    python("-m", "tickline", "run", "-o", folder / "trace.json", write_script(folder, source))
    return tickline.load(folder / "trace.json")


def test_a_server_whose_requests_are_not_recorded_gets_no_prediction(served):
    assert_replays_exactly(served)
    prediction = tickline.what_if(served, {"look_up": 0.1})
    assert "outside_clients" in note_counts(prediction)
    assert prediction.predicted_ns is None
    assert WARNING in str(prediction)


def test_a_backlog_in_a_server_is_found_although_the_replay_sees_no_saving(served):
    first = tickline.explain(served).findings[0]
    assert first.code == "queue_backlog"
    assert "would take the run" not in first.advice


def test_tasks_that_the_program_makes_are_not_taken_for_requests(tmp_path):
    prediction = tickline.what_if(recorded(tmp_path, CRAWLER), {"fetch": 0.5})
    assert not {"outside_clients", "unexplained_waits"} & set(note_counts(prediction))
    assert WARNING not in str(prediction)


def test_a_long_wait_of_a_task_for_another_program_is_noted(tmp_path):
    notes = note_counts(tickline.what_if(recorded(tmp_path, WAITS_FOR_A_PROGRAM)))
    assert "unexplained_waits" in notes
    assert "outside_clients" not in notes
