"""The records in the body of a request or a message: one object, an array, a wrapped array, or JSON Lines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from .cells import folded
from .json_text import NOT_JSON, as_object, one_to_a_line, text_of, top_level

WRAPPERS = frozenset({"events", "member", "records", "messages", "items", "data"})
_OF_A_RECORD = {folded(key) for key in ("event_at", "event_seq", "sample", "statistics", "eventDateTime")}


@dataclass(frozen=True)
class Lines:
    """A body with a record to a line."""

    text: bytes
    count: int
    broken: Mapping[int, str]
    """What is wrong with each line that was left empty, counting from 0."""
    is_readable: bool = True


def wrapped(members: Mapping[str, msgspec.Raw], wrappers: frozenset[str]) -> bytes | None:
    """The array that an object only wraps. A record may have an array of such a name, and of two none is chosen."""
    arrays = [array for key in wrappers.intersection(members) if (array := bytes(members[key])).startswith(b"[")]
    if not arrays or not _OF_A_RECORD.isdisjoint(map(folded, members)):
        return None
    filled = [array for array in arrays if array[1:-1].strip()]
    return None if len(filled) > 1 else (filled or arrays)[0]


def as_lines(body: bytes, most: int) -> Lines:
    """Lines past the first `most` are counted, but not looked at."""
    body = text_of(body).encode(errors="replace")
    try:
        records = _elements(body)
    except NOT_JSON as error:
        unreadable = Lines(
            b"\n", 1, {0: f"the body is neither a JSON array nor JSON Lines ({error})"}, is_readable=False
        )
    else:
        return Lines(one_to_a_line([*records, b""]), len(records), {})
    if body.lstrip().startswith(b"["):
        return unreadable
    lines, broken = body.splitlines(), {}
    for number, line in enumerate(lines[:most]):
        lines[number], members = as_object(line)
        if line.strip() and members is None:
            broken[number], lines[number] = f"not a JSON object: {line[:200].decode(errors='replace')}", b""
    return Lines(b"\n".join([*lines, b""]), len(lines), broken) if any(map(bytes.strip, lines)) else unreadable


def _elements(body: bytes) -> list[Any]:
    """Those of an array, even one that an object wraps; or else the object itself."""
    body, whole = top_level(body)
    if isinstance(whole, list):
        return whole
    array = wrapped(whole, WRAPPERS | {"features"})
    return _elements(array) if array else [body]
