"""What a sample says besides its stack and its state."""

import sys

import pytest

from support.samples import run_sampled, samples_of


def rows_in(samples, function):
    return [any(x.function == function for x in samples.frames_of(at)) for at in samples.stack]


def test_a_sample_says_whether_its_thread_holds_the_gil(tmp_path):
    source = """
        import hashlib
        def with_gil(): sum(range(20_000_000))
        def without_gil(): hashlib.pbkdf2_hmac("sha256", b"", b"", 1_000_000)
        with_gil(), without_gil()
    """
    samples = samples_of(run_sampled(tmp_path, source, "--sample-hz", "1000")[0])
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    shares = [samples.holds_gil[rows_in(samples, x)].mean() for x in ("with_gil", "without_gil")]
    assert shares == pytest.approx([float(has_gil), 0], abs=0.1)


@pytest.mark.parametrize(
    "items", ["range(7, 607, 3)", "[0] * 200", "(0,) * 200", "enumerate(iter('a' * 200))"]
)
def test_the_turns_of_the_outermost_long_loop_are_counted(tmp_path, items):
    source = f"""
        import time
        def turn():
            for _ in range(3): time.sleep(0.001)
        for epoch in range(1):
            for item in {items}: turn()
    """
    turns = samples_of(run_sampled(tmp_path, source)[0]).turns
    assert ((turns < 0).sum(), 150 < turns.clip(0).sum() < 200) == (1, True)
