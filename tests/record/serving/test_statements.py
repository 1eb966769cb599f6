"""A statement loses its literals, and keeps what names the query."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickline._record.serving.statements import without_literals


@pytest.mark.parametrize(
    ("system", "statement", "kept"),
    [
        ("sqlite", "SELECT a1 FROM t2 WHERE id = 17", "SELECT a1 FROM t2 WHERE id = ?"),
        ("sqlite", "select 'it''s', x'ff', 1.5e-3, 0x1F, true", "select ?"),
        ("sqlite", 'SELECT "t"."a" FROM "t" WHERE b = "x"', 'SELECT "t"."a" FROM "t" WHERE b = ?'),
        ("sqlite", "SELECT a -- secret\n FROM /* secret */ t", "SELECT a FROM t"),
        ("sqlite", "INSERT INTO t VALUES (1, 'a'), (2, 'b')", "INSERT INTO t VALUES (?)"),
        ("sqlite", "SELECT a FROM t WHERE b = 'never closed", "SELECT a FROM t WHERE b = ?"),
        ("mysql", "SELECT `a` FROM t WHERE b IN (%s, %s)", "SELECT `a` FROM t WHERE b IN (%s)"),
        ("mysql", r"SELECT a FROM t WHERE b = 'x\' secret'", "SELECT a FROM t WHERE b = ..."),
        ("postgresql", 'SELECT "a" WHERE b = $1 OR $x$ ; $x$', 'SELECT "a" WHERE b = $1 OR ?'),
        ("redis", "SET session:secret secret", "redis SET"),
        ("mongodb", "{'find': 'users', 'name': 'secret'}", "mongodb command"),
    ],
)
def test_statements(system, statement, kept):
    assert without_literals(statement, system) == kept


ESCAPES = {
    "postgresql": lambda text: "'" + text.replace("'", "''") + "'",
    "mysql": lambda text: "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'",
    "mariadb": lambda text: '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"',
}
PIECES = ["Z", "'", '"', "\\", "#", "--", "/*", "*/", "$$", "`", " ", "\n", ".", " from "]


@given(
    st.sampled_from(list(ESCAPES)),
    st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("Z".join), max_size=4),
    st.sampled_from([" = ", "=", ", "]),
)
def test_no_part_of_a_string_is_kept(system, texts, before):
    conditions = " AND ".join(f"a{before}{ESCAPES[system](text)}" for text in texts)
    assert "Z" not in without_literals(f"SELECT b FROM t WHERE {conditions}", system)
