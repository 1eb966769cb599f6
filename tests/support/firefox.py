"""Headless Firefox that looks up no host, driven by its own protocol, Marionette, on loopback.

Playwright can drive only its own build of Firefox, and this needs no package at all.
"""

import json
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

_PREFERENCES = {
    "marionette.port": 0,  # any free one, which Firefox writes into the profile
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
_PATIENCE_S = 60


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self.send("NewSession")

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)).isdigit():
            length += byte
        return json.loads(self._stream.read(int(length)))

    def evaluate(self, function, selector):
        """Call a function of the selected element, once the next frame has been drawn."""
        script = f"""const [selector, done] = arguments;
            requestAnimationFrame(() => done(({function})(document.querySelector(selector))));"""
        return self.send("ExecuteAsyncScript", script=script, args=[selector])["value"]

    def click(self, selector):
        found = self.send("FindElement", using="css selector", value=selector)["value"]
        self.send("ElementClick", id=next(iter(found.values())))

    def press(self, key):
        actions = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])


@contextmanager
def firefox(profile):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox: apt-get install firefox-esr")
    profile.mkdir()
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    words = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with (
        open(profile / "log", "w") as log,
        subprocess.Popen(words, stdout=log, stderr=log, env=_environment(profile)) as process,
    ):
        try:
            address = "127.0.0.1", _port_of(process, profile)
            with socket.create_connection(address, _PATIENCE_S) as link, link.makefile("rwb") as io:
                yield Firefox(io)
        finally:
            process.kill()


def _environment(profile):
    """Firefox writes below the home folder whatever its profile is."""
    return {"HOME": str(profile), "PATH": "/usr/bin:/bin"}


def _port_of(process, profile):
    file, deadline = profile / "MarionetteActivePort", time.monotonic() + _PATIENCE_S
    while not (file.exists() and file.read_text()):
        assert process.poll() is None, (profile / "log").read_text()
        assert time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.05)
    return int(file.read_text())
