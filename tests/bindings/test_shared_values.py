"""The Python code keeps copies of some C++ enums and constants. They must not drift apart."""

import ast
import enum
import re
from pathlib import Path

import pytest

from tickline import _kernels, _recorder
from tickline._io.capture.decoding import _STAND_IN
from tickline._model.autograd import _SEQUENCE_BITS
from tickline._model.kinds import CATEGORIES, Extra, Kind
from tickline._model.note_catalog import CATALOG
from tickline._model.operator_inputs import RECORD_ID
from tickline._model.requests import LAST_TURN, THREAD_TURN, UNFINISHED_REQUEST
from tickline._model.samples import ThreadState
from tickline._record.capture_files import SAMPLES_SUFFIX, SUFFIX, TALLY_SUFFIX
from tickline._record.sources.torch.bridge import Option
from tickline._record.sources.torch.versions import _DEVICE_WAITS

# Each enum, with the members that only Python has and those that only C++ has.
ENUMS = {
    "Kind": (Kind, {"FOREIGN"}, {"OWN_FILE", "STACK", "FRAME", "CODE", "ARGUMENTS", "COROUTINE"}),
    "Extra": (Extra, {"RECORD_ID"}, {"COUNT"}),
    "Option": (Option, set(), set()),
    "ThreadState": (ThreadState, set(), {"GONE"}),
}


def python_name(cpp_name):
    """kHostCopy becomes HOST_COPY."""
    return "_".join(re.findall("[A-Z][a-z]*", cpp_name)).upper()


def members(enum_class):
    return {name: member.value for name, member in enum_class.__members__.items()}


def test_every_exported_enum_is_compared():
    assert _recorder._shared_enums().keys() == ENUMS.keys()


@pytest.mark.parametrize("name", ENUMS)
def test_an_enum_has_the_same_names_and_values_in_both_languages(name):
    enum_class, only_python, only_cpp = ENUMS[name]
    python = members(enum_class)
    cpp = {python_name(key): value for key, value in _recorder._shared_enums()[name].items()}
    assert python.keys() - cpp.keys() == only_python
    assert cpp.keys() - python.keys() == only_cpp
    shared = python.keys() & cpp.keys()
    assert {key: python[key] for key in shared} == {key: cpp[key] for key in shared}


def test_members_that_only_python_has_take_no_number_that_cpp_writes():
    enums = _recorder._shared_enums()
    assert Kind.FOREIGN not in enums["Kind"].values()
    assert enums["Extra"]["kCount"] <= Extra.RECORD_ID


def test_constants_are_the_same_in_both_languages():
    constants = _recorder._shared_constants()
    assert set(constants.pop("kSyncKinds")) == {"Unknown Sync", *_DEVICE_WAITS}
    assert constants == {
        "kCaptureSuffix": SUFFIX,
        "kEnqueueCategory": CATEGORIES[Kind.ENQUEUE],
        "kLastTurn": LAST_TURN,
        "kPlaceholderText": _STAND_IN,
        "kRecordIdKey": f'"{RECORD_ID}":',
        "kSamplesSuffix": SAMPLES_SUFFIX,
        "kSequenceBits": _SEQUENCE_BITS,
        "kTallySuffix": TALLY_SUFFIX,
        "kThreadTurn": THREAD_TURN,
        "kUnfinishedRequest": UNFINISHED_REQUEST,
    }


def test_the_stub_lists_the_same_enums_as_the_kernels_module():
    stub = ast.parse(Path(_kernels.__file__).with_name("_kernels.pyi").read_text())
    in_stub = {
        node.name: {line.targets[0].id: line.value.value for line in node.body}
        for node in stub.body
        if isinstance(node, ast.ClassDef)
        and any(ast.unparse(base).endswith("Enum") for base in node.bases)
    }
    in_module = {
        name: members(value)
        for name, value in vars(_kernels).items()
        if isinstance(value, enum.EnumType)
    }
    assert "Arg" in in_module
    assert in_stub == in_module


def test_every_counter_of_the_scanner_has_a_note():
    counters = _kernels.Scanner([], False, 1).counts()
    assert "no_phase" in counters
    assert counters.keys() <= CATALOG.keys()
