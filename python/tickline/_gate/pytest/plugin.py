"""The pytest plugin's entry point. Every pytest run imports it, so it imports the rest late."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from tickline._gate.pytest.hooks import Watcher
    from tickline._gate.pytest.profile import ProfileOfTest

_WATCHER = pytest.StashKey["Watcher"]()
_MARKERS = {
    "tickline_budget": "(name=None, *, calls, bytes, allocated, queue_depth, time): fail the test "
    "if this span, function or queue, or with no name the whole test, goes over one of these",
    "tickline_profile": "(**options): record the test, with these options of tickline.profile",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tickline").addoption
    add("--tickline-save", metavar="DIR", help="write a baseline here for each recorded test")
    add("--tickline-compare", metavar="DIR", help="fail tests that do more than their baseline")
    add(
        "--tickline-counts-only",
        action="store_true",
        help="compare calls and bytes, and leave the project's limits on time to tickline gate",
    )
    add(
        "--tickline-traces",
        metavar="DIR",
        default="tickline-traces",
        help="where a test that goes over its budget leaves its trace (default: %(default)s)",
    )


def pytest_configure(config: pytest.Config) -> None:
    for name, description in _MARKERS.items():
        config.addinivalue_line("markers", name + description)


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if any(map(is_recorded, session.items)):
        _watcher(config)  # now, so that a bad rule ends the run before any test
    elif config.getoption("tickline_save") or config.getoption("tickline_compare"):
        raise pytest.UsageError(
            "tickline has no test to save or compare: none of those selected uses the "
            "tickline_profile fixture or a tickline marker"
        )


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """This is asked of each test as it runs, since a fixture may have added a marker."""
    budgets = len(list(item.iter_markers("tickline_budget")))
    result = yield from _watcher(item.config).run(item) if is_recorded(item) else _unrecorded()
    if len(list(item.iter_markers("tickline_budget"))) > budgets:
        pytest.fail("a tickline_budget must be added before the test's body starts", pytrace=False)
    return result


def _unrecorded() -> Generator[None, object, object]:
    return (yield)


def _watcher(config: pytest.Config) -> Watcher:
    if _WATCHER not in config.stash:
        from tickline._gate.pytest.hooks import Watcher

        config.stash[_WATCHER] = Watcher(config)
    return config.stash[_WATCHER]


def is_recorded(item: pytest.Item) -> bool:
    has_fixture = "tickline_profile" in getattr(item, "fixturenames", ())
    return has_fixture or any(mark.name in _MARKERS for mark in item.iter_markers())


@pytest.fixture
def tickline_profile(request: pytest.FixtureRequest) -> Iterator[ProfileOfTest]:
    """A profile that records the test's body. `with tickline_profile:` narrows it to a block."""
    from tickline._gate.pytest.profile import profile_of

    profile = profile_of(request.node)
    if not is_recorded(request.node):  # the fixture was requested with getfixturevalue()
        profile.start()
    yield profile
    profile.stop()
