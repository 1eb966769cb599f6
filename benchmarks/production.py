"""What a flight recorder costs a language model and a web server.

It downloads distilgpt2, and needs `wrk` on the path for the server. The differences are far smaller
than this kind of machine's drift, so each run is short, and is set against a plain run beside it.
"""

import contextlib
import http.client
import re
import shutil
import socket
import statistics
import subprocess
import sys
import time

import tickline
from harness import HERE, Report, interval_of, parser

MODEL = "distilbert/distilgpt2"
TEXT = "A profiler that is cheap enough to leave on is there when it is needed. " * 2


def flight_recorder():
    return tickline.profile(max_bytes=64 << 20, on_full="overwrite")


def paired_ratios(cost_of, replicates):
    """For each round, `cost_of(True)`, which records, over `cost_of(False)`."""
    cost_of(True), cost_of(False)
    ratios = []
    for round_ in range(replicates):
        cost = {on: cost_of(on) for on in (True, False)[:: -1 if round_ % 2 else 1]}
        ratios.append(cost[True] / cost[False])
    return ratios


def model_work():
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT, return_tensors="pt")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6)

    def generate():
        model.eval().generate(**tokens, min_new_tokens=12, max_new_tokens=12, pad_token_id=0)

    def train():
        model.train()(**tokens, labels=tokens["input_ids"]).loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)

    return {"distilgpt2 generating": generate, "distilgpt2 training": train}


def timing(work):
    def seconds(is_recorded):
        with flight_recorder() if is_recorded else contextlib.nullcontext() as profile:
            began = time.perf_counter()
            work()
            taken = time.perf_counter() - began
        assert not is_recorded or len(profile.trace) > 1000, "no operators were recorded"
        return taken

    return seconds


class Service:
    """An ASGI application. `/start` and `/stop` turn the recorder, and the span, on and off."""

    profile = None

    async def __call__(self, scope, receive, send):
        if scope["path"] == "/start":
            self.profile = flight_recorder()
            self.profile.start()
            await self.answer(send, b"0")
        elif scope["path"] == "/stop":
            profile, self.profile = self.profile, None
            profile.stop()
            await self.answer(send, b"%d" % len(profile.trace))
        elif self.profile:
            with tickline.span("request"):
                await self.answer(send, b"hello")
        else:
            await self.answer(send, b"hello")

    async def answer(self, send, body):
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


@contextlib.contextmanager
def served():
    """Runs uvicorn on loopback, and yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "uvicorn", "--factory", "production:Service"]
        command += ["--loop", "asyncio"]
        command += ["--fd", str(listener.fileno()), "--lifespan", "off", "--log-level", "error"]
        with subprocess.Popen(command, cwd=HERE, pass_fds=[listener.fileno()]) as server:
            try:
                yield listener.getsockname()[1]
            finally:
                server.terminate()


def loading(port, rates):
    def ask(path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", path)
            return int(connection.getresponse().read())

    def seconds_a_request(is_recorded):
        if is_recorded:
            ask("/start")
        command = ["wrk", "-t1", "-c16", "-d1s", f"http://127.0.0.1:{port}/"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        if is_recorded:
            assert ask("/stop") >= int(re.search(r"(\d+) requests in", said)[1]), "spans were lost"
        rates.append(float(re.search(r"Requests/sec: +(\S+)", said)[1]))
        return 1 / rates[-1]

    return seconds_a_request


def main():
    arguments = parser(__doc__, replicates=61)
    arguments.add_argument("--parts", nargs="+", choices=["model", "server"], metavar="PART")
    options, report, found = arguments.parse_args(), Report(), {}
    parts = options.parts or ["model", "server"]
    if "model" in parts and report.has("torch") and report.has("transformers"):
        for name, work in model_work().items():
            found[name] = paired_ratios(timing(work), options.replicates)
    if not shutil.which("wrk"):
        report.absent.append("wrk")
    elif "server" in parts and report.has("uvicorn"):
        with served() as port:
            found["A uvicorn request"] = paired_ratios(
                loading(port, rates := []), options.replicates
            )
        report.figure("uvicorn's requests a second", statistics.median(rates), "")
    for name, ratios in found.items():
        low, high = (100 * (bound - 1) for bound in interval_of([ratios]))
        added = 100 * (statistics.median(ratios) - 1)
        report.at_most(f"{name}: time added ({low:.1f}% to {high:.1f}%)", added, 2, "%")
    report.show(options.json)


if __name__ == "__main__":
    main()
