"""What each producer's categories mean. For each event, the first rule that matches applies."""

from collections.abc import Iterable, Iterator

from tickline._kernels import Arg, Rule, Shape, Table
from tickline._model.kinds import CATEGORIES, Kind

DEPTH_CATEGORY = "queue_depth"
DEVICE_ARROWS = "ac2g"
QUEUE_ARROWS = "queue"
AUTOGRAD_ARROWS = "fwdbwd"

_MTIA = "mtia_ccp_events"

# Beside those in CATEGORIES. The capitalised ones are from Kineto before 2022.
_OTHER_CATEGORIES = {
    Kind.OPERATOR: ("Operator",),
    Kind.RUNTIME: ("Runtime", "mtia_runtime"),
    Kind.KERNEL: ("Kernel", _MTIA),
    Kind.DEVICE_COPY: ("Memcpy",),
    Kind.MEMSET: ("Memset",),
    Kind.OVERLAY: ("gpu_user_annotation", "Trace", "overhead", "cuda_profiler_range"),
}

_OF_OPERATOR = (Arg.EXTERNAL_ID, Arg.SEQUENCE)
_OF_LAUNCH = (Arg.CORRELATION, Arg.EXTERNAL_ID, Arg.SIZE)
_OF_TASK = (Arg.CORRELATION, Arg.EXTERNAL_ID, Arg.DEVICE, Arg.STREAM)
_OF_COPY = (Arg.BYTES, Arg.BANDWIDTH)

# The arguments that have a meaning for us. Any other, or one of these elsewhere, is the user's.
_SLICE_ARGS: dict[Kind, tuple[Arg, ...]] = {
    Kind.SPAN: (),
    Kind.SCOPE: _OF_OPERATOR,
    Kind.OPERATOR: _OF_OPERATOR,
    Kind.CALL: (),
    Kind.GC: (),
    Kind.TASK: (Arg.CORRELATION, Arg.QUEUE),
    Kind.HOST_COPY: _OF_COPY,
    Kind.RUNTIME: _OF_LAUNCH,
    Kind.DRIVER: _OF_LAUNCH,
    Kind.KERNEL: _OF_TASK,
    Kind.DEVICE_COPY: (*_OF_TASK, *_OF_COPY),
    Kind.MEMSET: (*_OF_TASK, Arg.BYTES),
    Kind.OVERLAY: (),
}


def rules(keep_args: bool) -> list[Rule]:
    """Without `keep_args`, what only an export needs is not read."""
    return [*_slice_rules(keep_args), *_mark_rules()]


def _bits(args: Iterable[Arg]) -> int:
    return sum(1 << arg for arg in args)


def _slice_rules(keep_args: bool) -> Iterator[Rule]:
    def rule(category: str | None, name: str | None, kind: Kind, *more: Arg) -> Rule:
        args = {*_SLICE_ARGS[kind], *more, Arg.CLIPPED, Arg.ASYNC}
        if not keep_args:
            args.discard(Arg.SEQUENCE)
        table = Table.OVERLAYS if kind == Kind.OVERLAY else Table.SPANS
        return Rule(Shape.SLICE, category, name, kind, table, _bits(args))

    yield rule(_MTIA, "event_record", Kind.OVERLAY)
    yield rule(_MTIA, "event_wait", Kind.OVERLAY)
    yield rule(_MTIA, "dma_request", Kind.DEVICE_COPY, Arg.SIZE, Arg.DIRECTION)
    for kind in _SLICE_ARGS:
        for category in (CATEGORIES[kind], *_OTHER_CATEGORIES.get(kind, ())):
            yield rule(category, None, kind)
    yield rule(None, None, Kind.SPAN)


def _mark_rules() -> Iterator[Rule]:
    def own(kind: Kind, *args: Arg) -> Rule:
        return Rule(Shape.INSTANT, CATEGORIES[kind], None, kind, Table.MARKS, _bits(args))

    def derived(shape: Shape, category: str, name: str | None = None) -> Rule:
        """A writer draws these afresh from the tasks and their launches."""
        return Rule(shape, category, name, Kind.FOREIGN, Table.NONE, 0)

    yield own(Kind.ENQUEUE, Arg.CORRELATION)
    yield own(Kind.COUNTER, Arg.VALUE)
    yield own(Kind.STEP)
    yield own(Kind.INSTANT)
    allocation = _bits((Arg.ALLOCATED, Arg.DEVICE_ID))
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
