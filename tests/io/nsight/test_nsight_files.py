"""Exports as they are named, stored and damaged, and files that are no export."""

import gzip
import os
import random
import shutil
import sqlite3
import tempfile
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


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_nothing_is_written_beside_an_export_in_wal_mode(export):
    before = contents_of(altered(export, "PRAGMA journal_mode = WAL").parent)
    changed = export.parent.stat().st_mtime_ns
    assert queue_figures(export, "tasks") == [(3,)]
    assert (contents_of(export.parent), export.parent.stat().st_mtime_ns) == (before, changed)


@pytest.fixture
def with_log(export):
    """Its third kernel is only in the write-ahead log, as if its writer had been killed."""
    (folder := export.parent / "killed").mkdir()
    table = f"{CUPTI}KERNEL"
    with closing(sqlite3.connect(export)) as writer:
        writer.executescript(f"""
            CREATE TEMP TABLE last AS SELECT * FROM {table} WHERE correlationId = 3;
            DELETE FROM {table} WHERE correlationId = 3;
            PRAGMA journal_mode = WAL;
            INSERT INTO {table} SELECT * FROM last;
        """)
        for suffix in ("", "-wal"):
            shutil.copy(f"{export}{suffix}", folder)
    return folder / export.name


def test_rows_that_are_still_in_the_log_are_read_and_left_there(with_log, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    (link := tmp_path / "link.sqlite").symlink_to(with_log)
    before = contents_of(with_log.parent)
    assert queue_figures(with_log, "tasks") == queue_figures(link, "tasks") == [(3,)]
    assert (contents_of(with_log.parent), contents_of(scratch)) == (before, {})
    os.remove(f"{with_log}-wal")
    assert queue_figures(with_log, "tasks") == [(2,)]


def test_a_log_that_cannot_be_read_is_not_ignored(with_log, error_for, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(with_log.parent / "absent"))
    assert "set TMPDIR" in error_for(with_log)


def test_an_export_that_is_written_meanwhile_gets_no_answer(export, error_for, monkeypatch):
    altered(export, "PRAGMA journal_mode = WAL")

    def write(database):
        altered(export, "CREATE TABLE later (id)")
        return []

    monkeypatch.setattr("tickline._io.nsight.reader._unread_notes", write)
    assert "changed while it was read" in error_for(export)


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
