"""Programs are written against these names, so one may change only with an upgrade step."""

import argparse
import asyncio
import dataclasses
import enum
import inspect
import re
import time
from functools import partial
from pathlib import Path

import tickline
from support.apps import asgi_app, serve
from support.recording import python
from tickline._cli.main import _COMMANDS, load_command

PINNED = Path(__file__).with_name("public_interface.txt")


def signature_of(function):
    """Without annotations, which may be reworded."""
    whole = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in whole.parameters.values()]
    return str(whole.replace(parameters=bare, return_annotation=whole.empty))


def members_of(name, thing):
    """Of a class or an object, less those that it has from a built-in type."""
    kind = thing if isinstance(thing, type) else type(thing)
    given = {key for base in kind.__mro__ if base.__module__ == "builtins" for key in vars(base)}
    if dataclasses.is_dataclass(kind):
        given -= {field.name for field in dataclasses.fields(kind)}
    for key in sorted(set(dir(thing)) - given):
        if not key.startswith("_"):
            member = getattr(kind, key, None)
            yield f"{name}.{key}" + (signature_of(member) if inspect.isroutine(member) else "")


def names():
    for name in tickline.__all__:
        thing = getattr(tickline, name)
        if isinstance(thing, enum.EnumMeta):
            yield from (f"{name}.{member.name} = {member.value}" for member in thing)
        elif isinstance(thing, type) and issubclass(thing, BaseException):
            yield f"{name}: {thing.__base__.__name__}"
        elif inspect.ismodule(thing):
            assert all(getattr(thing, key) is getattr(tickline, key) for key in thing.__all__)
            yield from (f"{name}.{key}" for key in thing.__all__)
        elif not callable(thing):
            yield f"{name} = {thing!r}"
        else:
            if thing is not tickline.Trace:  # which only tickline makes
                yield name + signature_of(thing)
            if isinstance(thing, type):
                yield from members_of(name, thing)


def results():
    with tickline.profile(sample_hz=1000) as profile:
        time.sleep(0.1)
        for _ in range(2):
            with tickline.dequeue(tickline.enqueue("jobs")), tickline.memcpy("HtoH", 1):
                profile.step()
        tickline.enqueue("jobs")
    trace, served = profile.trace, serve(asgi_app(partial(asyncio.sleep, 0.001)))
    queues = tickline.queue_depth(trace)
    for name, result in {
        "summarize()": tickline.summarize(trace),
        "summarize()[0]": tickline.summarize(trace)[0],
        "summarize(by='line')": tickline.summarize(trace, by="line"),
        "summarize(by='line')[0]": tickline.summarize(trace, by="line")[0],
        "events()[0]": profile.events()[0],
        "queue_depth()": queues,
        "queue_depth().queues[0]": queues.queues[0],
        "queue_depth().notes[0]": queues.notes[0],
        "copies()": tickline.copies(trace),
        "collectives()": tickline.collectives(trace),
        "steps()": tickline.steps(trace),
        "explain()": tickline.explain(trace),
        "explain().findings[0]": tickline.explain(trace).findings[0],
        "what_if()": tickline.what_if(trace, {"*": 1}),
        "what_if().critical_path[0]": tickline.what_if(trace).critical_path[0],
        "what_if().requests[0]": tickline.what_if(served, {"GET /": 1}).requests[0],
        "requests()": tickline.requests(served),
        "requests().requests[0]": tickline.requests(served).requests[0],
        "memory()": tickline.memory(trace),
        "diff()": tickline.diff(trace, trace),
    }.items():
        yield from members_of(name, result)
    yield from (f"profile().{key}" for key in sorted(vars(profile)) if not key.startswith("_"))


def commands():
    for name in _COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        load_command(name).add_arguments(parser)
        for action in parser._actions:
            choices = f" {{{','.join(action.choices)}}}" if action.choices else ""
            yield f"tickline {name} {'|'.join(action.option_strings) or action.dest}{choices}"


def test_the_public_names_and_signatures_are_as_pinned():
    current, pinned = {*names(), *results(), *commands()}, set(PINNED.read_text().splitlines())
    assert current <= pinned
    # A released signature keeps its line when it gains optional parameters at its end.
    for line in pinned - current:
        extended = re.escape(line.removesuffix(")")) + r"(, \w+=[^,]+)+\)"
        if line.endswith("}"):  # and an option when it gains choices
            extended = re.escape(line.removesuffix("}")) + r"(,\w+)+\}"
        assert any(re.fullmatch(extended, signature) for signature in current), line


def test_nothing_else_at_the_top_level_looks_public():
    public = {*tickline.__all__, "opentelemetry"}  # `import *` must not need that one's extra
    assert {name for name in vars(tickline) if name[0].isalpha()} <= public


def test_the_version_is_printed():
    assert python("-m", "tickline", "--version").stdout == f"tickline {tickline.__version__}\n"
