import json

import pytest

import tickline
from support.recording import mark
from tickline._model.trace import timeline_of


@pytest.mark.parametrize(
    ("stated", "rank"), [(3, 3), ("3", 3), (3.0, 3), (-1, None), (True, None), ("x", None)]
)
def test_a_rank_reads_the_same_from_a_capture_and_from_a_file(tmp_path, stated, rank):
    files = tmp_path / "files"
    files.mkdir()
    with tickline.profile(capture_dir=tmp_path / "capture") as profile:
        profile.add_metadata_json("distributedInfo", json.dumps({"rank": stated}))
        mark("work")
    profile.export_chrome_trace(files / "a.json")

    (track,) = timeline_of(tickline.load(tmp_path / "capture")).tracks
    assert track.process.rank == rank
    report = tickline.summarize(files)
    assert report.ranks[0].rank == (rank or 0)
    assert [note.code for note in report.notes] == ["ranks_missing" if rank else "rank_assumed"]
