"""Text for Spark's SQL, such that users' text stays text and a query means what it means on a folder lake."""

import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

from .tables import Among

_NAME = r'(?:\w+|"\w+"|`\w+`)'
_TOKEN = re.compile(
    rf"""(?P<comment>--[^\r\n]*|/\*.*?\*/)
    |(?P<pair>(?<![\w.]){_NAME}\s*\.\s*{_NAME})
    |'(?P<text>(?:[^']|'')*+)'
    |"(?P<name>(?:[^"]|"")*+)"
    |`(?:[^`]|``)*+`""",
    re.VERBOSE | re.DOTALL,
)


def quoted(*names: str) -> str:
    """An identifier. Spark would expand a `${...}` even here, and has no escape for it."""
    return ".".join("`" + name.replace("`", "``").replace("${", "$ {") + "`" for name in names)


def literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + re.sub(r"[\\'$\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", value) + "'"
    if isinstance(value, date):
        return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value.isoformat()}'"
    return "NULL" if value is None else str(value)


def condition(scope: Among) -> str:
    """True or false, never null."""
    values = ", ".join(sorted(literal(value) for value in scope.values if value is not None))
    return f"{quoted(scope.column)} IS NOT NULL AND {quoted(scope.column)} IN ({values})" if values else "false"


def listed(properties: Mapping[str, str]) -> str:
    return "(" + ", ".join(f"{literal(key)} = {literal(value)}" for key, value in properties.items()) + ")"


def for_spark(query: str, locate: Callable[[str], str | None]) -> str:
    """A query in standard SQL, with each `schema.table` that `locate` knows put where it says.

    Spark takes a backslash for an escape and "this" for a string, which would give other answers without an error.
    """

    def translated(found: re.Match[str]) -> str:
        if found["pair"]:
            return locate(re.sub(r'["`\s]', "", found["pair"]).lower()) or found["pair"].replace('"', "`")
        if found["text"] is not None:
            return literal(found["text"].replace("''", "'"))
        if found["name"] is not None:
            return quoted(found["name"].replace('""', '"'))
        return " " if found["comment"] else found[0]

    return _TOKEN.sub(translated, query).strip().removesuffix(";")
