"""Which exceptions reach the program from the Python code that relays a scope to torch.profiler."""

import importlib
import signal

import pytest

from tickline import _recorder

RELAY = next(module for module, name in _recorder._python_imports() if name == "begin")


@pytest.fixture(params=["begin", "end"])
def enter_scope_with(request, monkeypatch):
    """Enters and leaves a scope, with the given function in place of one half of the relay."""
    relay = importlib.import_module(RELAY)

    def run(replacement):
        monkeypatch.setattr(relay, "begin", lambda *scope: None)
        monkeypatch.setattr(relay, "end", lambda *scope: None)
        monkeypatch.setattr(relay, request.param, replacement)
        _recorder.relay_scopes(True)
        with _recorder.record_function("scope"):
            pass

    yield run
    _recorder.relay_scopes(True)


def test_a_signal_handlers_exception_reaches_the_program(enter_scope_with):
    def time_out(number, frame):
        raise TimeoutError("from the handler")

    previous = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError, match="from the handler"):
            enter_scope_with(lambda *scope: signal.raise_signal(signal.SIGUSR1))
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_ctrl_c_reaches_the_program(enter_scope_with):
    def interrupt(*scope):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        enter_scope_with(interrupt)


def test_a_failure_of_the_relay_is_hidden_and_turns_it_off(enter_scope_with):
    calls = []

    def fail(name, *args):
        calls.append(name)
        raise RuntimeError("from the relay")

    enter_scope_with(fail)
    with _recorder.record_function("later"):
        pass
    assert calls == ["scope"]
