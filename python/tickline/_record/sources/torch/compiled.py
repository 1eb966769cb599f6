"""Makes torch.compile ignore our annotations, so that they cause no graph breaks."""

from tickline._record.import_hooks import when_imported

hides_spans = False  # whether torch.compile has removed any span


def set_up() -> None:
    when_imported("torch._dynamo", _teach_dynamo)


def _teach_dynamo(dynamo: object) -> None:
    try:
        from tickline._record.sources.torch.compiled_stand_ins import register

        register()
    except Exception as error:
        # These are torch's internals. If they have changed, the program must still run.
        from tickline._record.facts import warn

        warn(f"with this torch, spans inside torch.compile break its graphs: {error!r}")
