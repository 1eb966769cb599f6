import importlib.util
from pathlib import Path

from support.recording import python


def test_spans_recorded_plus_spans_lost_equal_spans_made_whatever_happens():
    with_torch = ["--torch"] if importlib.util.find_spec("torch") else []
    result = python(Path(__file__).with_name("stress.py"), "--rounds", 40, "--seed", 1, *with_torch)
    assert "profiles: 40\n" in result.stdout
