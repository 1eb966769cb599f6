"""Teaches torch.compile to pass over our annotations, so that they break no graph."""

from tickline._capture.imports import when_imported

hides_spans = False  # whether any has been compiled away


def set_up() -> None:
    when_imported("torch._dynamo", _teach_dynamo)


def _teach_dynamo(dynamo: object) -> None:
    try:
        from tickline._capture.compiled_stand_ins import register

        register()
    except Exception as error:
        # These are torch's internals. If they have changed, the program must still run.
        from tickline._capture.facts import warn

        warn(f"with this torch, spans inside torch.compile break its graphs: {error!r}")
