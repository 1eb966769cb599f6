"""`record_function` is a class, as torch's is. None of this needs torch."""

import contextlib
import copy
import gc
import pickle
import typing
import weakref

import pytest

from support.recording import counts, record, spans
from tickline.profiler import record_function


class Prefixed(record_function):
    def __init__(self, name, *, prefix):
        super().__init__(f"{prefix}.{name}", args="given")
        self.seen = []

    def __enter__(self):
        self.seen.append("enter")
        return super().__enter__()

    def __exit__(self, *exception):
        self.seen.append("exit")
        return super().__exit__(*exception)


class Plain(record_function):
    pass


def enter(*scopes):
    for scope in scopes:
        with scope:
            pass


def test_it_can_be_named_in_annotations():
    def annotated(one: record_function | None, many: "list[record_function]"):
        pass

    hints = typing.get_type_hints(annotated)
    assert typing.get_args(hints["one"]) == (record_function, type(None))
    assert hints["many"] == list[record_function]


@pytest.mark.parametrize("args", [None, "text"])
def test_a_scope_is_an_instance_with_its_name_and_args(args):
    scope = record_function("scope", args)
    assert (type(scope), scope.name, scope.args) == (record_function, "scope", args)
    assert isinstance(scope, contextlib.AbstractContextManager)
    assert record_function.__new__(record_function, "scope", args).args == args
    with pytest.raises(AttributeError, match="scopes are shared"):
        scope.name = "other"


def test_a_subclass_runs_its_own_methods_and_records():
    scope = Prefixed("load", prefix="data")

    def work():
        with scope as entered:
            assert entered is scope
        with contextlib.suppress(KeyError), contextlib.ExitStack() as stack:
            stack.enter_context(scope)
            raise KeyError
        assert scope(abs)(-1) == 1

    found = [(span["name"], span["args"], span["clipped"]) for span in spans(record(work))]
    assert found == [("data.load", {"args": "given"}, False)] * 3
    assert scope.seen == ["enter", "exit"] * 3


def test_a_subclass_that_renames_itself_ends_the_scope_that_it_began():
    scope = Plain(name="first")

    def work():
        with scope:
            scope.name = "second"
        enter(scope)

    trace = record(work)
    assert (counts(trace), trace.notes) == ({"first": 1, "second": 1}, [])


def test_a_subclass_that_skips_the_constructor_gets_an_error():
    class Careless(record_function):
        def __init__(self):
            pass

    assert "Careless" in repr(Careless())
    with pytest.raises(AttributeError, match="no attribute 'name'"):
        enter(Careless())
    with pytest.raises(TypeError, match="needs a str"):
        enter(Plain(3))


def test_an_instance_of_a_subclass_is_collected():
    scope = Plain("scope")
    scope.args = scope
    reference = weakref.ref(scope)
    del scope
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_scopes_can_be_copied_and_pickled(protocol):
    scopes = [record_function("a"), record_function("b", "text"), Prefixed("c", prefix="p")]
    enter(*scopes)
    for copies in (pickle.loads(pickle.dumps(scopes, protocol)), copy.deepcopy(scopes)):
        assert [(type(x), x.name, x.args) for x in copies] == [
            (type(x), x.name, x.args) for x in scopes
        ]
        assert counts(record(lambda copies=copies: enter(*copies))) == {"a": 1, "b": 1, "p.c": 1}
