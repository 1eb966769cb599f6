"""The default budgets cover all of a recording's processes together."""

import json

import pytest

from support.recording import python, run_script, write_script
from tickline._record import temporary_folder

BUDGET = 8 << 20
SPANS = 400_000  # each worker's, which take most of the budget

WORKERS = f"""
    import multiprocessing, sys, tickline

    def work(name):
        for _ in range({SPANS}):
            with tickline.span("work"):
                pass
        with tickline.span("last of " + name):
            pass

    def run_workers(are_concurrent):
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=work, args=[str(number)]) for number in range(6)]
        for worker in workers:
            worker.start()
            if not are_concurrent:
                worker.join()
        for worker in workers:
            worker.join()
"""


@pytest.mark.parametrize("are_concurrent", [True, False])
def test_under_run_workers_share_one_budget_and_every_span_is_kept_or_counted(
    tmp_path, are_concurrent
):
    write_script(tmp_path, WORKERS + f"\n    work('parent'); run_workers({are_concurrent})")
    command = f"""
        import sys
        from tickline._cli.main import main
        from tickline._cli.run import command
        command.budget_in = lambda *_, **__: {BUDGET}
        sys.exit(main(sys.argv[1:]))
    """
    words = "run", "--calls", "none", "-o", "t.json", "program.py"
    python(write_script(tmp_path, command, "small.py"), *words, cwd=tmp_path)
    table = json.loads(python("-m", "tickline", "table", "--json", tmp_path / "t.json").stdout)
    found = {row["name"]: row["count"] for row in table["rows"]}
    lost = sum(note["count"] for note in table["notes"] if note["code"] == "overwritten_spans")
    assert BUDGET / 4 < 16 * found["work"] < 1.25 * BUDGET
    assert sum(found.values()) + lost == 7 * (SPANS + 1)
    assert {"last of parent", "last of 5"} <= found.keys()


def test_a_profile_reads_back_no_more_than_its_share_of_memory(tmp_path):
    source = f"""
    from tickline._record import settings
    settings.memory_limit = lambda: 8 * {BUDGET}
    with tickline.profile() as profile:
        run_workers(True)
    lost = sum(note.count for note in profile.trace.notes if note.code == "dropped_spans")
    print(len(profile.trace), lost)
    """
    kept, lost = map(int, run_script(tmp_path, WORKERS + source).stdout.split())
    assert BUDGET / 2 < 16 * kept < 1.25 * BUDGET
    assert kept + lost == 6 * (SPANS + 1)


def test_a_folder_in_memory_and_ranks_on_one_machine_lower_the_budget(monkeypatch):
    monkeypatch.setattr(temporary_folder, "_free_bytes", lambda folder: 1 << 40)
    monkeypatch.setattr(temporary_folder, "memory_limit", lambda: 1 << 30)
    alone = temporary_folder.budget_in("/dev/shm", exporting=False)
    assert alone == temporary_folder.budget_in("/proc", exporting=True) < 1 << 26
    assert temporary_folder.budget_in("/proc", exporting=False) == 1 << 37
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "4")
    assert temporary_folder.budget_in("/dev/shm", exporting=False) == alone // 4
