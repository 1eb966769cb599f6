"""The packets of a Perfetto trace that declare its tracks. Numbers are perfetto_trace.proto's."""

from collections.abc import Iterable

from tickline._io.lanes import Lane, Lanes
from tickline._model.kinds import CPU_DEVICE
from tickline._model.notes import Note
from tickline._model.tracks import Process

DECLARING_SEQUENCE = 1

_PACKET = 1
_CHROME_EVENTS, _SEQUENCE, _DESCRIPTOR = 5, 10, 60
_UUID, _NAME, _PROCESS, _THREAD, _PARENT, _COUNTER = 1, 2, 3, 4, 5, 8
_PID, _TID, _THREAD_NAME, _PROCESS_NAME = 1, 2, 5, 6
_METADATA, _KEY, _TEXT = 2, 1, 2


class TrackDeclarations:
    """Track `i` has the uuid `i + 1`. The lanes come first, under their own numbers."""

    def __init__(self, lanes: Lanes) -> None:
        self.packets: list[bytes] = []
        first = len(lanes.lanes)
        self._parents = {process: first + at for at, process in enumerate(lanes.pids)}
        self._count = first + len(self._parents)
        for process, pid in lanes.pids.items():
            self._declare_process(process, pid)
        for track, lane in enumerate(lanes.lanes):
            self._declare_lane(track, lane)

    def add_counter(self, process: Process, name: str) -> int:
        self._declare(self._count, self._child(process, name) + _field(_COUNTER, b""))
        self._count += 1
        return self._count - 1

    def _declare_process(self, process: Process, pid: int) -> None:
        name = process.name or f"process {process.pid}"
        described = _field(_PROCESS, _field(_PID, pid) + _field(_PROCESS_NAME, name))
        # Perfetto takes pid 0, which device 0 has, for the kernel's idle task.
        self._declare(self._parents[process], described if pid else _field(_NAME, name))

    def _declare_lane(self, track: int, lane: Lane) -> None:
        if lane.pid and lane.track.device == CPU_DEVICE:
            ids = _field(_PID, lane.pid) + _field(_TID, lane.tid)
            self._declare(track, _field(_THREAD, ids + _field(_THREAD_NAME, lane.name)))
        else:
            self._declare(track, self._child(lane.track.process, lane.name))

    def _child(self, process: Process, name: str) -> bytes:
        return _field(_PARENT, self._parents[process] + 1) + _field(_NAME, name)

    def _declare(self, track: int, fields: bytes) -> None:
        self.packets.append(_packet(_DESCRIPTOR, _field(_UUID, track + 1) + fields))


def note_packets(notes: Iterable[Note]) -> list[bytes]:
    """The viewer lists these with the trace's metadata."""
    entries = (_field(_KEY, f"tickline.{note.code}") + _field(_TEXT, str(note)) for note in notes)
    return [_packet(_CHROME_EVENTS, _field(_METADATA, entry)) for entry in entries]


def _packet(number: int, message: bytes) -> bytes:
    return _field(_PACKET, _field(_SEQUENCE, DECLARING_SEQUENCE) + _field(number, message))


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode(errors="backslashreplace") if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
