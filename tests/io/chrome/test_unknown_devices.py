"""Tracks that look like a device's, from a producer whose dialect is not known."""

import json

import pytest

import tickline
from support.traces import complete, kernel_event, naming, note_counts, write_trace
from tickline._cli.main import main

CODE = "device_work_unrecognised"


def track(process, thread, name="work", cat=None, pid=2, tid=1):
    return [naming(process, pid), naming(thread, pid, tid), complete(name, 0, 9, cat, pid, tid)]


def message_of(trace):
    (note,) = (note for note in trace.notes if note.code == CODE)
    return note.message


@pytest.mark.parametrize(
    ("process", "thread"),
    [
        ("/device:TPU:0", "XLA Ops"),
        ("host-1 /device:TPU:0", "Steps"),
        ("/device:GPU:0", "XLA Modules"),
        ("GPU0", "0"),
        ("CUDA functions", "1"),
        ("Device 0", "Queue 1"),
        ("NeuronCore 3", "Tensor"),
        ("Gaudi2", "TPC 4"),
        ("Ascend Hardware", "Thread 9"),
        ("NVIDIA A100", "7"),
        ("trainer", "stream 7"),
        ("trainer", "Host to Device"),
        ("game", "Graphics Queue"),
    ],
)
def test_a_track_that_is_named_like_a_devices_is_named_in_a_note(load, process, thread):
    trace = load([*track(process, thread), *track("python", "MainThread", pid=3)])
    assert message_of(trace).endswith(f": '{process} / {thread}'")


@pytest.mark.parametrize(
    "events",
    [
        [complete("work", 0, 1, pid="GPU 0", tid="compute")],
        [complete("work", 0, 1, "gpu_op")],
        [complete("work", 0, 1, "kernel_dispatch")],
        [complete("ampere_sgemm_128x64_nn", 0, 1)],
        [complete("[CUDA memcpy HtoD]", 0, 1)],
        [naming("NPU", 1), {"ph": "b", "name": "work", "pid": 1, "ts": 0, "id": 1, "cat": "op"}],
        [kernel_event(0, 1, 1), *track("FPGA", "unit 1")],
    ],
)
def test_other_signs_of_a_device(load, events):
    assert note_counts(load(events))[CODE] == 1


@pytest.mark.parametrize(
    "events",
    [
        track("GPU Process", "CrGpuMain", cat="gpu"),
        track("/host:CPU", "tf_data_iterator", "Memcpy HtoD"),
        track("CPU HIP API", "1"),
        track("clang", "upstream output"),
        track("python", "cuda-EvtHandlr"),
        track("python", "GPU 0 feeder", cat="python_function"),
        [naming("GPU 1", 5), kernel_event(0, 1, 1)],
    ],
)
def test_the_host_and_known_devices_get_no_note(load, events):
    assert CODE not in note_counts(load(events))


def test_a_long_list_of_tracks_still_names_every_device(load):
    lanes = [(pid, tid) for pid in range(8) for tid in range(20)]
    trace = load([x for p, t in lanes for x in track(f"TPU {p}", f"lane {t}", pid=p, tid=t)])
    assert note_counts(trace)[CODE] == 160
    assert all(f"'TPU {pid} / " in message_of(trace) for pid in range(8))
    assert message_of(trace).endswith(" and 128 more")


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize(
    "command",
    [
        "table",
        "table --by kernel",
        "queue",
        "copies",
        "steps",
        "explain",
        "collectives",
        "memory",
        "whatif",
        "diff",
    ],
)
def test_every_answer_has_the_note_and_denies_nothing(tmp_path, capsys, command, is_folder):
    events = [*track("TPU \x1b[2J0", "XLA Ops"), complete("ProfilerStep#1", 0, 20, "cpu_op")]
    for rank in (0, 1):
        file = write_trace(tmp_path / f"rank{rank}.json", events)
    paths = [str(tmp_path if is_folder else file)] * (2 if command == "diff" else 1)
    assert main([*command.split(), *paths]) == 0
    text = capsys.readouterr().out
    assert "XLA Ops" in text
    for denial in ("no device work", "No device work", "No copies", "No queues", "\x1b[2J"):
        assert denial not in text
    assert "nothing that tickline checks for" not in text
    assert main([*command.split(), *paths, "--json"]) == 0
    assert CODE in [note["code"] for note in json.loads(capsys.readouterr().out)["notes"]]


def test_an_export_has_the_note_once(load, tmp_path):
    trace = load(track("TPU 0", "XLA Ops"))
    tickline.export(trace, tmp_path / "again.json")
    assert tickline.load(tmp_path / "again.json").notes == trace.notes != []
