"""Exports as they are named, stored and damaged, and files that are no export."""

import gzip
import os
import random
import sqlite3
from contextlib import closing

import pytest

import tickline
from support.nsight import CUPTI, Export
from support.traces import answers_of, note_counts, queue_figures, write_rank
from tickline._cli.main import main


def small_job(tasks=3):
    export = Export().nvtx(0, 100 * tasks, "train")
    for number in range(1, tasks + 1):
        export.call(100 * number - 90, 100 * number - 80, number)
        export.kernel(100 * number - 50, 100 * number, number)
    return export


def altered(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


@pytest.fixture
def export(tmp_path):
    return small_job().save(tmp_path / "report.sqlite")


@pytest.fixture
def error_for(capsys):
    def error_for(path):
        assert main(["queue", str(path)]) == 2
        output = capsys.readouterr()
        assert (output.out, output.err.count("\n")) == ("", 1)
        return output.err

    return error_for


@pytest.mark.parametrize("name", ["a b?mode=rwc#%41é.sqlite", "file:x", "report.db", "A.SQLITE"])
def test_an_export_is_known_by_its_content_and_left_as_it_was(export, name, monkeypatch):
    content = export.read_bytes()
    export.rename(export.with_name(name))
    monkeypatch.chdir(export.parent)
    assert queue_figures(name, "tasks", "matched") == [(3, 3)]
    assert os.listdir() == [name]
    assert export.with_name(name).read_bytes() == content


@pytest.mark.parametrize(
    "script",
    [
        "PRAGMA page_size = 512; VACUUM",
        "PRAGMA journal_mode = WAL",
        f"CREATE INDEX by_end ON {CUPTI}KERNEL (end DESC, start, correlationId)",
        f"UPDATE {CUPTI}KERNEL SET rowid = rowid * 1000000000000",
        f"ALTER TABLE {CUPTI}KERNEL ADD COLUMN later TEXT",
        f"ALTER TABLE {CUPTI}KERNEL RENAME COLUMN demangledName TO shortName",
        f"CREATE TABLE {CUPTI}MEMCPY (start)",
    ],
)
def test_the_layout_of_a_database_does_not_change_its_answers(export, script):
    expected = answers_of(tickline.load(export))
    assert answers_of(tickline.load(altered(export, script))) == expected


def test_an_export_with_no_events_says_so(tmp_path):
    assert note_counts(tickline.load(Export().save(tmp_path / "none.sqlite"))) == {"empty": 1}


@pytest.mark.parametrize(
    "command", ["table", "queue", "copies", "steps", "explain", "collectives", "memory", "whatif"]
)
def test_every_command_reads_an_export_and_a_folder_of_them(tmp_path, capsys, command):
    files = [small_job().save(tmp_path / f"rank{rank}.sqlite") for rank in (0, 1)]
    for path in (files[0], tmp_path):
        assert main([command, str(path)]) == 0
        assert "cannot read" not in capsys.readouterr().out


def test_a_report_gets_the_command_that_exports_it(tmp_path, error_for):
    path = tmp_path / "my run.nsys-rep"
    path.write_bytes(b"NVIDIA Tegra Profiler Report 2025")
    assert error_for(path).endswith(f"nsys export --type sqlite '{path}'\n")
    assert "nsys export --type sqlite" in error_for(tmp_path)
    assert "nsys export --type sqlite" in error_for(path.rename(tmp_path / "renamed"))


def test_a_database_of_another_kind(tmp_path, error_for):
    path = altered(tmp_path / "shop.sqlite", "CREATE TABLE orders (id)")
    assert "not one that nsys export --type sqlite made" in error_for(path)
    write_rank(tmp_path, 0, 40)
    assert note_counts(tickline.steps(tmp_path)) == {"not_a_trace": 1}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"ALTER TABLE {CUPTI}KERNEL RENAME COLUMN streamId TO other", "has no column streamId"),
        (f"UPDATE {CUPTI}KERNEL SET start = '1,2'", "KERNEL.start holds a value that is no int"),
        (f"UPDATE {CUPTI}RUNTIME SET end = 1.5", "RUNTIME.end holds a value that is no int"),
        ("ALTER TABLE StringIds RENAME COLUMN value TO other", "no such column"),
    ],
)
def test_a_table_that_cannot_be_understood(export, error_for, script, cause):
    assert cause in error_for(altered(export, script))


def test_an_export_that_is_cut_off_or_packed(export, error_for):
    content = export.read_bytes()
    for length in (16, 100, 4096, len(content) - 4096, len(content) - 10):
        export.write_bytes(content[:length])
        assert "damaged or cut off" in error_for(export)
    export.write_bytes(gzip.compress(content))
    assert "unpacked" in error_for(export)


def test_any_damage_gives_an_answer_or_one_line(tmp_path):
    path = altered(small_job(60).save(tmp_path / "a.sqlite"), "PRAGMA page_size = 512; VACUUM")
    content, chance, errors = path.read_bytes(), random.Random(0), []
    for _ in range(200):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[chance.randrange(16, len(content))] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            str(tickline.queue_depth(tickline.load(path)))
        except tickline.TicklineError as error:
            errors.append(str(error))
    assert 0 < len(errors) < 200
    assert not any("\n" in error for error in errors)
