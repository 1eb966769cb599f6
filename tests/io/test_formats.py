import gzip
import re

import pytest

import tickline
from support.traces import worked_example
from tickline._cli.main import main
from tickline._io.formats import FORMATS

SUFFIXES = [suffix for each in FORMATS for suffix in each.suffixes]
BEGINNINGS = {".json": rb"\{", ".pftrace": b"\n", ".html": b"<", ".folded": rb"\w.* \d+\n"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_suffix_gives_its_own_format(tmp_path, suffix):
    path = tmp_path / f"trace{suffix.upper()}"
    tickline.export(worked_example().span("long", 0, 10**6, thread=9).build(), path)
    written = gzip.decompress(path.read_bytes()) if suffix.endswith(".gz") else path.read_bytes()
    assert re.match(BEGINNINGS[suffix.removesuffix(".gz")], written)


@pytest.mark.parametrize("command", ["run", "export"])
def test_the_help_lists_every_suffix(capsys, command):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert set(SUFFIXES) <= set(capsys.readouterr().out.replace(",", " ").split())


def test_another_suffix_is_refused_with_the_list(tmp_path):
    with pytest.raises(tickline.TicklineError) as caught:
        tickline.export(worked_example().build(), tmp_path / "trace.csv")
    assert set(SUFFIXES) <= set(str(caught.value).replace(",", " ").split())
    assert list(tmp_path.iterdir()) == []
