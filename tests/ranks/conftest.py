import pytest

from support.traces import write_rank


@pytest.fixture
def job(tmp_path):
    """Four ranks in lockstep, of which rank 2 computes longest."""
    folder = tmp_path / "job"
    folder.mkdir()
    for rank, compute_us in enumerate([40, 50, 80, 44]):
        write_rank(folder, rank, compute_us, name=f"host{9 - rank}.json")
    return folder
