import json
from typing import NamedTuple

import pytest

from tickline._cli.main import main


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [note["code"] for note in self.json["notes"]]


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    """Runs the command in the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(baseline, candidate, *flags, form=("--json",)):
        sides = {"--baseline": baseline, "--candidate": candidate}
        words = [f"{flag}={side}" for flag, side in sides.items() if side is not None]
        return Answer(main(["gate", *words, *flags, *form]), *capsys.readouterr())

    return run
