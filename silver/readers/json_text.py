"""JSON Lines, a JSON array or one JSON object, as a frame of text in which a bad record spoils no other."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..records import Document, Held, UnreadableError

Object = dict[str, msgspec.Raw]
NOT_JSON = (ValueError, RecursionError)

_top_level = msgspec.json.Decoder(list[msgspec.Raw] | Object).decode


def strict(text: bytes) -> bytes:
    """With null where Python writes NaN or Infinity, as pandas has it, and `?` for half of an emoji.

    What is no JSON even so comes back as it is.
    """
    if _may_be_lax(text):
        with suppress(*NOT_JSON):
            content = json.loads(text, parse_constant=finite, parse_float=finite)
            return json.dumps(content, ensure_ascii=False).encode(errors="replace")
    return text


def finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _may_be_lax(text: bytes) -> bool:
    return any(sign in text for sign in (b"NaN", b"Infinity", rb"\ud", rb"\uD"))


def top_level(text: bytes) -> tuple[bytes, list[msgspec.Raw] | Object]:
    """The text, made `strict` if need be; and an array's elements or an object's members, each still as its text."""
    with suppress(msgspec.DecodeError):
        return text, _top_level(text)
    text = strict(text)
    return text, _top_level(text)


def as_object(text: bytes) -> tuple[bytes, Object | None]:
    """The same for one record. It has no members unless it is a JSON object."""
    with suppress(*NOT_JSON):
        sound, top = top_level(text)
        if isinstance(top, dict):
            return sound, top
    return text, None


def text_of(raw: bytes) -> str:
    return raw.decode(json.detect_encoding(raw), errors="replace")


def one_to_a_line(records: Sequence[Any]) -> bytes:
    """JSON holds a line break only as white space, and never holds a bare NUL."""
    return b"\0".join(records).replace(b"\n", b" ").replace(b"\0", b"\n")


def is_lines(head: bytes) -> bool:
    """Whether each line is a record. Some may be broken, the first among them."""
    lines = [line for line in text_of(head).splitlines() if line.strip()]
    if len(lines) == 1 and re.search(r'"\s*:\s*\[\s*\{', lines[0]):
        return False
    whole = lines and (lines[0].lstrip().startswith("[") or lines[0].rstrip().endswith(("{", "[")))
    return not whole or sum(line.startswith("{") and line.rstrip().endswith("}") for line in lines) > max(
        1, len(lines) / 2
    )


def takes_parts(head: bytes) -> bool:
    return json.detect_encoding(head).startswith("utf-8") and is_lines(head)


def objects(
    document: Document,
    keys: Sequence[str] | Mapping[str, pl.DataType],
    kind: str,
    parse: Callable[..., pl.DataFrame] = pl.read_ndjson,
    usually: Mapping[str, pl.DataType] | None = None,
) -> tuple[pl.DataFrame, Held]:
    """The `record` number and these keys of each object, as text; and the records that are not JSON objects.

    Keys come with the types that they `usually` have if every object bears that out, which takes half the time.
    """
    schema = dict(keys) if isinstance(keys, Mapping) else dict.fromkeys(keys, pl.String)
    # An erased block can join the start of one record to the end of another. As zeros it spoils the line.
    text = text_of(document.body.replace(b"\xff" * 32, bytes(32)))
    data = text.replace("\ufeff", "").encode()  # Files that were joined may each have brought a BOM.
    if not is_lines(document.head):
        data = _elements_as_lines(data, keys)
    elif b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    data += b"" if data.endswith(b"\n") else b"\n"
    raw = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(raw == ord("\n"))
    starts = np.concatenate([[0], ends[:-1] + 1])
    # Most bad lines were cut short, and are cheaper to find by their last character than by parsing.
    last = raw[ends - 1 - (raw[ends - 1] == ord("\r"))]
    likely = np.flatnonzero(np.isin(last, list(b"} \t")))

    def parsed(lines: NDArray[np.intp], schema: Mapping[str, Any], *, lax: bool = False) -> pl.DataFrame:
        runs = np.split(lines, np.flatnonzero(np.diff(lines) > 1) + 1)
        batch = b"".join(data[starts[run[0]] : ends[run[-1]] + 1] for run in runs)
        if lax and _may_be_lax(batch):
            batch = b"\n".join(map(strict, batch.split(b"\n")))
        return parse(batch, schema=schema).hstack([pl.Series("record", lines + document.first_line)])

    def sifted(lines: NDArray[np.intp]) -> Iterator[pl.DataFrame]:
        """Polars refuses a batch for one bad line, so a refused batch is cut up until the bad lines stand alone."""
        try:
            yield parsed(lines, schema, lax=True)
        except pl.exceptions.PolarsError:
            for fewer in np.array_split(lines, min(16, len(lines))) if len(lines) > 1 else ():
                yield from sifted(fewer)

    rows = pl.DataFrame(schema={**schema, "record": pl.Int64})
    if len(likely):
        try:
            rows = parsed(likely, {**schema, **(usually or {})})
        except pl.exceptions.PolarsError:
            rows = pl.concat([rows, *sifted(likely)])
    unread = np.delete(np.arange(len(ends)), rows["record"].to_numpy() - document.first_line).tolist()
    broken = {line: left for line in unread if (left := data[starts[line] : ends[line]].strip(b" \t\r\0"))}
    held = {
        "record": [line + document.first_line for line in broken],
        "reasons": [["INVALID_JSON"]] * len(broken),
        "detail": [f"not a JSON object: {left[:200].decode(errors='replace')}" for left in broken.values()],
    }
    return rows, Held(kind, pl.DataFrame(held))


def _elements_as_lines(text: bytes, keys: Collection[str]) -> bytes:
    """An array's elements; or an object's one array of objects, as in `{"events": [...]}`; or the object itself."""
    try:
        text, top = top_level(text)
    except NOT_JSON as error:
        raise UnreadableError(f"it is neither JSON Lines nor whole JSON ({error})", "INVALID_JSON") from None
    if isinstance(top, dict):
        arrays = [
            array for key, value in top.items() if key not in keys and re.match(rb"\[\s*\{", array := bytes(value))
        ]
        wraps = len(arrays) == 1 and len(top.keys() & set(keys)) < 3
        return _elements_as_lines(arrays[0], keys) if wraps else text.replace(b"\n", b" ")
    return one_to_a_line(top)
