"""A process's rank, from the variables that real launchers set."""

import os

import pytest

import tickline
from support.recording import python, write_script
from tickline._record.launcher import ranks_on_machine

RUN = "-m", "tickline", "run"

BATCH_SCRIPT = {"SLURM_JOB_ID": 7, "SLURM_PROCID": 0, "SLURM_NTASKS": 4}
SRUN = BATCH_SCRIPT | {"SLURM_PROCID": 1, "SLURM_STEP_NUM_TASKS": 2}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 4}
MPICH = {"PMI_RANK": 3, "PMI_SIZE": 4}
TORCHRUN = {"RANK": 5, "WORLD_SIZE": 8}


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        (BATCH_SCRIPT, None),
        (SRUN, 1),
        (OPEN_MPI, 2),
        (MPICH, 3),
        (SRUN | OPEN_MPI, 2),
        (SRUN | MPICH, 3),
        (SRUN | TORCHRUN, 5),
        (SRUN | OPEN_MPI | TORCHRUN, 5),
        (MPICH | {"RANK": 0, "WORLD_SIZE": 1}, 3),
    ],
)
def test_the_file_and_the_trace_have_the_same_rank(tmp_path, variables, rank):
    python(*RUN, "-o", "t.json", "-c", "pass", cwd=tmp_path, env=variables)
    (path,) = tmp_path.iterdir()
    assert path.name == ("t.json" if rank is None else f"t.rank{rank}.json")
    assert tickline.load(path).metadata.get("distributedInfo", {}).get("rank") == rank


def ranks_in(path):
    return [row["rank"] for row in tickline.summarize(path).to_dict()["ranks"]]


def test_ranks_that_share_a_folder_keep_their_numbers_and_leave_out_an_earlier_job(tmp_path):
    for rank, size in (3, 4), (2, 3), (0, 3):
        variables = SRUN | {"PMI_RANK": rank, "PMI_SIZE": size}
        python(*RUN, "--capture-dir", tmp_path, "-c", "pass", env=variables)
    assert ranks_in(tmp_path) == [0, 2]


@pytest.mark.parametrize(
    ("outer", "size"),
    [(SRUN, 8), (SRUN | {"SLURM_STEP_NUM_TASKS": 8}, 8), ({"RANK": 1, "WORLD_SIZE": 2}, 8)],
)
def test_a_launcher_is_not_a_rank_of_the_job_that_it_starts(tmp_path, outer, size):
    source = f"""
        import os, subprocess, sys
        for rank in "45":
            variables = os.environ | dict(RANK=rank, WORLD_SIZE="{size}")
            subprocess.run([sys.executable, "-c", "pass"], env=variables, check=True)
    """
    options = "--capture-dir", "capture", "-o", "t.json"
    python(*RUN, *options, write_script(tmp_path, source), cwd=tmp_path, env=outer)
    assert ranks_in(tmp_path / "capture") == [4, 5]
    assert "distributedInfo" not in tickline.load(tmp_path / "t.rank1.json").metadata


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({}, 1),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x30),4"}, 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "MPI_LOCALNRANKS": "6"}, 6),
    ],
)
def test_ranks_on_one_machine_are_counted(monkeypatch, variables, count):
    monkeypatch.setattr(os, "environ", variables)
    assert ranks_on_machine() == count
