import ast
import re
import string

from support.folders import ROOT
from tickline._model.note_catalog import CATALOG, entry_for
from tickline._model.notes import Note, make_note

MAKERS = {"make_note", "message_for", "publish_note", "note_once", "warn_and_note", "narrow"}
PYTHON = [path for path in (ROOT / "python").rglob("*.py") if path.name != "note_catalog.py"]


def calls_with_a_literal_code():
    for path in PYTHON:
        for node in ast.walk(ast.parse(path.read_text())):
            if not isinstance(node, ast.Call):
                continue
            name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            texts = [x.value for x in node.args if isinstance(getattr(x, "value", None), str)]
            if name in {*MAKERS, "Note"} and texts:
                yield name, texts[0], {keyword.arg for keyword in node.keywords}


def test_the_manual_lists_every_code_once_and_agrees_on_which_are_losses():
    rows = re.findall(r"(?m)^\| (`.*?) \| (yes|no) \|", (ROOT / "docs/notes.md").read_text())
    listed = [(code, loss == "yes") for codes, loss in rows for code in re.findall(r"\w+", codes)]
    assert sorted(listed) == sorted((code, entry.is_loss) for code, entry in CATALOG.items())


def test_every_note_is_made_from_the_catalog_with_just_the_fields_that_it_needs():
    calls = list(calls_with_a_literal_code())
    assert len(calls) > 80
    for maker, code, given in calls:
        assert maker in MAKERS, code
        needed = {field for _, field, _, _ in string.Formatter().parse(CATALOG[code].message)}
        assert given == needed - {None}, code


def test_the_catalog_has_no_code_that_nothing_uses():
    sources = [*PYTHON, *(ROOT / "csrc").rglob("*.cpp")]
    quoted = set(re.findall(r'"(\w+)"', "".join(path.read_text() for path in sources)))
    assert CATALOG.keys() <= quoted


def test_the_codes_that_the_cuda_source_stores_have_messages_without_fields():
    codes = re.findall(r'"(cuda_\w+)"', (ROOT / "csrc/cuda/losses.cpp").read_text())
    assert len(codes) == 7
    assert all(make_note(code).message == CATALOG[code].message for code in codes)


def test_a_count_is_printed_with_what_it_counts():
    assert str(make_note("not_work", 2)).endswith("are left out of the totals (2 events)")
    assert str(make_note("not_work")).endswith("are left out of the totals")


def test_a_code_from_a_later_release_is_taken_for_a_loss():
    assert entry_for("from_the_future").is_loss
    assert str(Note("from_the_future", 3, "it happened")) == "it happened (3 times)"
