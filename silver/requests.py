"""Requests to the gateway, packed into one document; and their checking, which is the same there and in Silver.

A pack has, for each request, a line of JSON (its envelope), then its body untouched, then a line break.
"""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate

import msgspec
import numpy as np
import polars as pl

from ..conf.flags import Flags
from .readers import icar, json_telemetry
from .readers.json_text import is_lines, text_of
from .records import HEAD_BYTES, Context, Document, Held, Kind, Reader, Records
from .times import UTC_TIME


@dataclass(frozen=True)
class Batched:
    """How a kind's requests are read: many at once, as JSON Lines, whatever their content looks like.

    Its check finds three more columns in the rows: `received_at`, `sender` and `sender_location`.
    """

    reader: Reader
    spellings: Callable[[bytes], Mapping[str, str]] = lambda head: {}
    """For a reader that learns from a file's first lines how its keys are spelt."""


BATCHED = {
    "telemetry": Batched(json_telemetry.READER, json_telemetry._spellings),
    "observation": Batched(icar.READER),
}

_WRAPPERS = ("member", "events", "records")
_WHOLE = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw])
_VALUE = msgspec.json.Decoder(msgspec.Raw)


@dataclass(frozen=True)
class Lines:
    """A body with a record to a line."""

    text: bytes
    count: int
    broken: Mapping[int, str]
    """What is wrong with each line that was left empty, counting from 0."""
    is_readable: bool = True


@dataclass(frozen=True)
class Request:
    kind: str
    source: str
    location: str | None
    received_at: datetime
    body: bytes

    def packed(self) -> bytes:
        envelope = {name: getattr(self, name) for name in ("kind", "source", "location", "received_at")}
        return b"\n".join((msgspec.json.encode(envelope | {"bytes": len(self.body)}), self.body, b""))

    @cached_property
    def lines(self) -> Lines:
        return _as_lines(text_of(self.body).encode(errors="replace"))


@dataclass(frozen=True)
class Checked:
    """Records of one kind, numbered through all the requests."""

    kind: str
    sound: pl.DataFrame
    held: pl.DataFrame
    read: pl.DataFrame
    """The rows as the reader gave them."""


def unpacked(pack: bytes) -> list[Request]:
    stream, requests = io.BytesIO(pack), []
    while line := stream.readline():
        envelope = json.loads(line)
        body, at = stream.read(envelope.pop("bytes") + 1)[:-1], datetime.fromisoformat(envelope.pop("received_at"))
        requests.append(Request(**envelope, received_at=at, body=body))
    return requests


def _as_lines(body: bytes) -> Lines:
    try:
        whole = _WHOLE.decode(body)
        if isinstance(whole, dict):
            arrays = [whole[key] for key in _WRAPPERS if key in whole and bytes(whole[key]).startswith(b"[")]
            whole = _WHOLE.decode(arrays[0]) if arrays else [body]
        # JSON holds a line break only as white space, and never holds a bare NUL.
        return Lines(b"\0".join([*whole, b""]).replace(b"\n", b" ").replace(b"\0", b"\n"), len(whole), {})  # pyright: ignore[reportArgumentType]
    except (ValueError, RecursionError) as error:
        if not (body.lstrip().startswith(b"{") and is_lines(body[:HEAD_BYTES])):
            return Lines(b"\n", 1, {0: f"the body is neither a JSON array nor JSON Lines ({error})"}, is_readable=False)
    lines, broken = body.splitlines(), {}
    for number, line in enumerate(lines):
        try:
            _VALUE.decode(line.strip() or b"0")
        except (ValueError, RecursionError):
            broken[number], lines[number] = f"not a JSON object: {line[:200].decode(errors='replace')}", b""
    return Lines(b"\n".join([*lines, b""]), len(lines), broken)


def first_records(requests: Sequence[Request]) -> list[int]:
    """The number of each request's first record."""
    return list(accumulate((each.lines.count for each in requests[:-1]), initial=1))


def check_requests(requests: Sequence[Request], context: Context, kinds: Mapping[str, Kind]) -> Iterator[Checked]:
    """A record's verdict rests on its own request alone, so it is the same however requests are put together."""
    alike: dict[tuple[str, str, object], list[tuple[int, Request]]] = defaultdict(list)
    for first, each in zip(first_records(requests), requests, strict=True):
        spelt = BATCHED[each.kind].spellings(each.lines.text[:HEAD_BYTES])
        head = json.dumps({key: 0 for key, field in spelt.items() if key != field})
        alike[each.kind, head, context.settings.sources.get(each.source)].append((first, each))
        if broken := each.lines.broken:
            yield _unread(each.kind, {first + line: why for line, why in broken.items()}, "INVALID_JSON")
    for (kind, head, source), numbered in alike.items():
        flags = context.flags.over(Flags(**dict(source))) if source else context.flags  # pyright: ignore[reportCallIssue, reportArgumentType]
        yield from _together(numbered, f"{head}\n{head}\n".encode(), replace(context, flags=flags), kinds[kind])


def _together(numbered: list[tuple[int, Request]], head: bytes, context: Context, kind: Kind) -> list[Checked]:
    """A request that a reader chokes on is held, and spoils no other."""
    try:
        return list(_checked(numbered, head, context, kind))
    except (MemoryError, ImportError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        if half := len(numbered) // 2:
            return [
                each for part in (numbered[:half], numbered[half:]) for each in _together(part, head, context, kind)
            ]
        (first, request), why = numbered[0], f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        filled = [first + number for number, line in enumerate(request.lines.text.split(b"\n")) if line.strip()]
        return [_unread(request.kind, dict.fromkeys(filled, why), "INVALID_VALUE")]


def _checked(numbered: list[tuple[int, Request]], head: bytes, context: Context, kind: Kind) -> Iterator[Checked]:
    requests, name = [each for _, each in numbered], numbered[0][1].kind
    starts = np.array(first_records(requests))
    envelopes = pl.DataFrame(
        [
            (first - start, each.received_at, each.source, each.location)
            for start, (first, each) in zip(starts.tolist(), numbered, strict=True)
        ],
        {"shift": pl.Int64, "received_at": UTC_TIME, "sender": pl.String, "sender_location": pl.String},
        orient="row",
    )
    document = Document({"batch.jsonl": b"".join(each.lines.text for each in requests)}, context.flags, head)
    for finding in BATCHED[name].reader.read(document):
        if isinstance(finding, Records | Held) and finding.rows.height:
            own = envelopes[starts.searchsorted(finding.rows["record"].to_numpy(), "right") - 1]
            rows = finding.rows.with_columns(finding.rows["record"] + own["shift"])
            if isinstance(finding, Held):
                yield Checked(name, pl.DataFrame(), rows, pl.DataFrame())
            else:
                yield Checked(name, *kind.check(rows.with_columns(own.drop("shift")), context), rows)


def _unread(kind: str, details: Mapping[int, str], code: str) -> Checked:
    held = pl.DataFrame({"record": list(details), "reasons": [[code]] * len(details), "detail": list(details.values())})
    return Checked(kind, pl.DataFrame(), held, pl.DataFrame())
