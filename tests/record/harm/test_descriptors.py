"""A program may close, replace and count its descriptors as if tickline were not there."""

import os

import pytest

import tickline
from support.recording import counts, python, run_script
from support.traces import note_counts

DAEMON = """
    import os, resource, tickline

    def work(spans):
        for _ in range(spans):
            with tickline.span("work"):
                pass

    def take_every_descriptor():
        os.closerange(3, 1024)
        own = os.open("own.dat", os.O_RDWR | os.O_CREAT)
        os.write(own, b"A" * 200_000)
        for number in range(own + 1, 1000):
            os.dup2(own, number)

    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with tickline.profile(capture_dir="capture", {options}) as profile:
        work(100_000)
        take_every_descriptor()
        {meanwhile}
        work(100_000)
        if (pid := os.fork()) == 0:
            work(10)
            os._exit(sum(os.fstat(number).st_size != 200_000 for number in range(3, 1000)))
        assert os.waitpid(pid, 0)[1] == 0
    take_every_descriptor()
    print(len(profile.trace), *sorted(note.code for note in profile.trace.notes))
    del profile
    assert all(os.fstat(number).st_size == 200_000 for number in range(3, 1000))
"""


def daemon(folder, options="", meanwhile=""):
    output = run_script(folder, DAEMON.format(options=options, meanwhile=meanwhile)).stdout
    assert (folder / "own.dat").read_bytes() == b"A" * 200_000
    return output.split()


def test_recording_goes_on_when_the_program_takes_every_descriptor(tmp_path):
    live = "assert [n.code for n in tickline.load('capture').notes] == ['still_recording']"
    assert daemon(tmp_path, meanwhile=live) == ["200010"]
    assert counts(trace := tickline.load(tmp_path / "capture")) == {"work": 200_010}
    assert trace.notes == []


def test_a_flight_recorder_overwrites_only_its_own_file(tmp_path):
    assert "overwritten_spans" in daemon(tmp_path, "max_bytes=1 << 18, on_full='overwrite'")


def test_a_file_that_cannot_be_opened_again_is_noted(tmp_path):
    _, *notes = daemon(tmp_path, meanwhile="os.rename('capture', 'moved')")
    assert "recording_failed" in notes


def test_the_low_numbers_stay_free_in_a_program_and_in_its_children(tmp_path):
    source = """
        import os, subprocess, sys

        def show():
            print([n for n in range(256) if os.path.exists(f"/proc/self/fd/{n}")], flush=True)

        show()
        if len(sys.argv) == 1:
            subprocess.run([sys.executable, __file__, "child"])
            if (pid := os.fork()) == 0:
                show()
                os._exit(0)
            os.waitpid(pid, 0)
    """
    plain = run_script(tmp_path, source).stdout
    assert python("-m", "tickline", "run", tmp_path / "program.py").stdout == plain


def test_spawned_children_that_cannot_be_reached_are_noted(tmp_path):
    source = """
        import multiprocessing, os, tickline

        if __name__ == "__main__":
            with tickline.profile(capture_dir="capture"):
                os.closerange(3, 1024)
                child = multiprocessing.get_context("spawn").Process(target=int)
                child.start()
                child.join()
                assert child.exitcode == 0
    """
    run_script(tmp_path, source)
    assert note_counts(tickline.load(tmp_path / "capture")) == {"children_lost": 1}


def test_a_limit_on_file_sizes_ends_the_recording_and_sends_no_signal(tmp_path):
    source = """
        import resource, signal, tickline
        with tickline.profile(capture_dir="capture") as profile:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 18, 1 << 18))
            for _ in range(100_000):
                tickline.instant("mark")
        print(profile.trace.notes)
    """
    assert "File too large" in run_script(tmp_path, source).stdout


def test_an_export_leaves_a_loop_of_links_alone(tmp_path):
    (path := tmp_path / "trace.json").symlink_to("trace.json")
    with tickline.profile() as profile:
        tickline.instant("mark")
    for export in (profile.export_chrome_trace, lambda to: tickline.export(profile.trace, to)):
        with pytest.raises(tickline.TicklineError, match="levels of symbolic links"):
            export(path)
    assert (os.listdir(tmp_path), path.is_symlink()) == (["trace.json"], True)
