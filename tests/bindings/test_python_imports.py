"""The C++ code imports Python functions by name, where no linter or type checker can see it."""

import importlib
import re
from pathlib import Path

import pytest

from tickline import _recorder

SOURCES = Path(__file__).parents[2] / "csrc"
TABLE = "bindings/recorder/python_imports.h"

# Every way to import through the C API or pybind11, or to run Python source that could import.
# PyImport_GetModuleDict only returns sys.modules.
IMPORTING_CALL = re.compile(
    r"PyImport_(?!GetModuleDict\b)\w+|PyCapsule_Import|PyRun_\w+|Py_CompileString\w*"
    r"|\bimport\s*\(|__import__|import_module|\b(?:py|pybind11)::(?:exec|eval|eval_file)\b"
)


def files_that_match(pattern):
    found = set()
    for path in SOURCES.rglob("*"):
        if path.suffix in (".h", ".cpp"):
            code = re.sub(r"(?m)(^|\s)//.*", "", path.read_text())
            if re.search(pattern, code):
                found.add(path.relative_to(SOURCES).as_posix())
    return found


@pytest.mark.parametrize(("module", "attribute"), _recorder._python_imports())
def test_each_imported_function_exists(module, attribute):
    assert callable(getattr(importlib.import_module(module), attribute))


def test_only_the_table_imports():
    # The public header imports the recorder on behalf of other extensions.
    assert files_that_match(IMPORTING_CALL) == {TABLE, "include/tickline.h"}


def test_only_the_table_names_a_private_python_module():
    assert files_that_match(r'"tickline\._(?!recorder\.)') == {TABLE}
