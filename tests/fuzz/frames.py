"""Fuzzes the sampler's reading of frames, by garbling what it copies from a real program.

The sampler must survive, and what it stores must load. It finds most under the address sanitizer,
which is how tests/stress/sanitized.sh runs it. The seed fixes the changes, though not their timing.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import tickline
from support.samples import memory_reads, run_sampled, samples_of

# It has every kind of frame, callable and wait that the sampler reads.
PROGRAM = """
    import asyncio, json, select, socket, sys, threading, time

    def descend(depth):
        return descend(depth - 1) if depth else sorted(range(50), key=lambda x: -x)

    def numbers():
        try:
            yield from (json.dumps({{"é": [x]}}) for x in range(20))
        finally:
            time.sleep(0.0002)

    async def task():
        list(numbers())
        sys.modules.pop("colorsys", None)
        exec("import colorsys; (lambda: len(str(7 ** 999)))()")
        await asyncio.sleep(0.0002)

    async def main():
        near, far = socket.socketpair()
        while time.monotonic() < end:
            await asyncio.gather(task(), task())
            thread = threading.Thread(target=descend, args=[300])
            thread.start()
            select.select([near], [], [], 0.0002)
            thread.join()

    end = time.monotonic() + {seconds}
    asyncio.run(main())
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=2, help="for each seed")
    arguments = parser.parse_args()
    total = 0
    for seed in range(arguments.seeds):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            rules = memory_reads("garble", folder) | {"GARBLE_SEED": seed}
            source = PROGRAM.format(seconds=arguments.seconds)
            trace, _ = run_sampled(folder, source, "--sample-hz", "10000", env=rules)
            faults = [x for x in trace.notes if x.code in ("samples_missing", "damaged_records")]
            assert not faults, (seed, faults)
            tickline.export(trace, folder / "trace.json")
            tickline.summarize(folder / "trace.json", by="line")
            total += len(samples_of(trace))
    assert total, "nothing was sampled"
    print(f"{total:,} samples of garbled memory")


if __name__ == "__main__":
    main()
