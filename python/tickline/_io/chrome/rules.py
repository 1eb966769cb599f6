"""The rules by which the scanner classifies events. The first that matches applies."""

from collections.abc import Iterable, Iterator

from tickline._io.chrome.dialects import DIALECTS, MTIA_TASKS
from tickline._kernels import Arg, Rule, Shape, Table
from tickline._model.kinds import CATEGORIES, OVERLAY_KINDS, Kind

DEPTH_CATEGORY = "queue_depth"
STATE_CATEGORY = "sampled_state"
DEVICE_ARROWS = "ac2g"
QUEUE_ARROWS = "queue"
AUTOGRAD_ARROWS = "fwdbwd"

_OF_OPERATOR = (Arg.EXTERNAL_ID, Arg.SEQUENCE)
_OF_LAUNCH = (Arg.CORRELATION, Arg.EXTERNAL_ID, Arg.SIZE)
_OF_TASK = (Arg.CORRELATION, Arg.EXTERNAL_ID, Arg.DEVICE, Arg.STREAM)
_OF_COPY = (Arg.BYTES, Arg.BANDWIDTH)

# The arguments that are read into columns, for each kind. All others are kept as JSON.
_SLICE_ARGS: dict[Kind, tuple[Arg, ...]] = {
    Kind.SPAN: (),
    Kind.SCOPE: _OF_OPERATOR,
    Kind.OPERATOR: _OF_OPERATOR,
    Kind.CALL: (),
    Kind.GC: (),
    Kind.IMPORT: (),
    Kind.TASK: (Arg.CORRELATION, Arg.QUEUE),
    Kind.HOST_COPY: _OF_COPY,
    Kind.RUNTIME: _OF_LAUNCH,
    Kind.DRIVER: _OF_LAUNCH,
    Kind.KERNEL: _OF_TASK,
    Kind.DEVICE_COPY: (*_OF_TASK, *_OF_COPY),
    Kind.MEMSET: (*_OF_TASK, Arg.BYTES),
    Kind.OVERLAY: (),
    Kind.REQUEST: (Arg.CORRELATION,),
    Kind.CLIENT_CALL: (),
    Kind.TURN: (Arg.CORRELATION,),
    Kind.AWAIT: (),
}


def scanner_rules() -> list[Rule]:
    return [*_slice_rules(), *_mark_rules()]


def _bits(args: Iterable[Arg]) -> int:
    return sum(1 << arg for arg in args)


def _slice_rules() -> Iterator[Rule]:
    def rule(category: str | None, name: str | None, kind: Kind, *more: Arg) -> Rule:
        args = {*_SLICE_ARGS[kind], *more, Arg.CLIPPED, Arg.ASYNC, Arg.RESUMED}
        table = Table.OVERLAYS if kind in OVERLAY_KINDS else Table.SPANS
        return Rule(Shape.SLICE, category, name, kind, table, _bits(args))

    # A writer draws these again from the samples.
    yield Rule(Shape.SLICE, STATE_CATEGORY, None, Kind.FOREIGN, Table.NONE, 0)
    yield rule(MTIA_TASKS, "event_record", Kind.OVERLAY)
    yield rule(MTIA_TASKS, "event_wait", Kind.OVERLAY)
    yield rule(MTIA_TASKS, "dma_request", Kind.DEVICE_COPY, Arg.SIZE, Arg.DIRECTION)
    for kind in _SLICE_ARGS:
        others = (x for dialect in DIALECTS for x in dialect.categories.get(kind, ()))
        for category in (CATEGORIES[kind], *others):
            yield rule(category, None, kind)
    # The names of tracks may come last in a file, so any other span could still turn out to be a
    # launch or a task.
    yield rule(None, None, Kind.SPAN, Arg.LINK, Arg.COPY_DETAILS)


def _mark_rules() -> Iterator[Rule]:
    def own(kind: Kind, *args: Arg) -> Rule:
        return Rule(Shape.INSTANT, CATEGORIES[kind], None, kind, Table.MARKS, _bits(args))

    def derived(shape: Shape, category: str, name: str | None = None) -> Rule:
        """A rule that drops events which a writer makes again from the tasks and their launches."""
        return Rule(shape, category, name, Kind.FOREIGN, Table.NONE, 0)

    yield own(Kind.ENQUEUE, Arg.CORRELATION)
    yield own(Kind.COUNTER, Arg.VALUE)
    yield own(Kind.WAIT, Arg.CORRELATION, Arg.VALUE)
    yield own(Kind.STEP)
    yield own(Kind.INSTANT)
    allocation = _bits(
        (Arg.ALLOCATED, Arg.DEVICE_ID, Arg.ADDRESS, Arg.TOTAL_ALLOCATED, Arg.EVENT_INDEX)
    )
    for name in ("[memory]", "[OutOfMemory]"):
        yield Rule(Shape.INSTANT, None, name, Kind.ALLOCATION, Table.MARKS, allocation)
    yield derived(Shape.COUNTER, DEPTH_CATEGORY)
    yield derived(Shape.FLOW, DEVICE_ARROWS)
    yield derived(Shape.FLOW, "async_cpu_to_gpu")
    yield derived(Shape.FLOW, "async", "launch")
    yield derived(Shape.FLOW, QUEUE_ARROWS, QUEUE_ARROWS)
    yield Rule(Shape.INSTANT, None, None, Kind.INSTANT, Table.MARKS, 0)
    yield Rule(Shape.COUNTER, None, None, Kind.COUNTER, Table.MARKS, 0)
    yield Rule(Shape.FLOW, None, None, Kind.FOREIGN, Table.MARKS, 0)
    yield Rule(Shape.OTHER, None, None, Kind.FOREIGN, Table.MARKS, 0)
