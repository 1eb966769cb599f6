"""Takes the literals out of a database statement, so that it names a query and leaks no data."""

import re

_LONGEST = 400
_EXAMINED = 8 * _LONGEST  # a bulk insert may have megabytes

_TOKEN = re.compile(
    r"""
    (?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<literal>
        (?:(?<!\w)(?:[enxb]|u&|_\w+))? '(?:[^']|'')*(?:'|\Z)
        | (?<!\w) (?P<tag>\$(?:[a-z_]\w*)?\$) .*? (?:(?P=tag)|\Z)
        | (?<![\w$:@?]) (?: 0x\w+ | (?:\d+\.?\d*|\.\d+) (?:e[-+]?\d+)? [\w-]* )
        | \b(?:true|false)\b
    )
    | (?P<quoted> "(?:[^"]|"")*(?:"|\Z) )
    | `[^`]*` | \w+
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
# Where a database may take text in double quotes for a string, it is kept only if it is seen to be
# a name: a part of `"table"."column"`, or what follows one of these words.
_BEFORE_NAME = re.compile(r"(?:\.|\b(?:from|join|into|update|table|as|set)\s*)\Z", re.IGNORECASE)
_QUOTE_ONLY_NAMES = frozenset({"postgresql", "oracle", "oracle.db", "cockroachdb", "redshift"})
_PLACEHOLDERS = re.compile(r"(\?|%s)(?:\s*,\s*(?:\?|%s))+")
_ROWS = re.compile(r"(\((?:\?|%s)\))(?:\s*,\s*\1)+")
_SQL = re.compile(
    r"[\s(]*(select|insert|update|delete|with|begin|commit|rollback|savepoint|release|create|alter"
    r"|drop|truncate|merge|replace|call|pragma)\b",
    re.IGNORECASE,
)
_NOT_SQL = frozenset({"redis", "valkey", "memcached", "mongodb", "elasticsearch", "opensearch"})


def without_literals(statement: str, system: str) -> str:
    """Of a command that is not SQL, only the first word is kept."""
    statement = statement[:_EXAMINED]
    # Whether a backslash escapes a quote depends on the database's settings, and so does the end of
    # that string. MySQL's comments may begin with a hash.
    if re.search(r"""\\['"]|#""", statement):
        statement = (
            re.split(r"""['#]|(?<![\w."])"(?![\w]+"[.\s])""", statement, maxsplit=1)[0] + " ..."
        )

    def replaced(token: re.Match[str]) -> str:
        if token["quoted"] and system not in _QUOTE_ONLY_NAMES:
            before = statement[max(token.start() - 12, 0) : token.start()]
            is_name = _BEFORE_NAME.search(before) or statement.startswith(".", token.end())
            return token[0] if is_name else "?"
        return " " if token["comment"] else "?" if token["literal"] else token[0]

    text = " ".join(_TOKEN.sub(replaced, statement).split())
    if system in _NOT_SQL or not _SQL.match(text):
        word = re.match(r"[A-Za-z_.]{1,30}(?=\s|\Z)", text)
        return f"{system} {word[0] if word else 'command'}".strip()
    return _ROWS.sub(r"\1", _PLACEHOLDERS.sub(r"\1", text))[:_LONGEST]
