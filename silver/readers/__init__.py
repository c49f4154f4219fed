"""A reader for each format. A new format is one `Reader` in this list."""

from collections.abc import Iterator

from ...conf.errors import AcrelakeError
from ..records import Document, Finding, Note, Reader, UnreadableError
from . import geoparquet, isoxml, json_telemetry, sensor_messages, sensor_sheets, vector

READERS = [
    isoxml.READER,
    sensor_messages.READER,
    json_telemetry.READER,
    geoparquet.READER,
    sensor_sheets.READER,
    vector.READER,
]
"""The first that recognises a file reads it."""

_PLURALS = {"boundaries": "boundary", "fields": "boundary", "events": "telemetry", "measurements": "measurement"}


def known_kind(kind: str) -> str:
    """What `--as` names, in its one spelling."""
    kinds = sorted({each for reader in READERS for each in reader.kinds})
    if (spelt := _PLURALS.get(kind.lower(), kind.lower())) not in kinds:
        raise AcrelakeError(f"There is no kind `{kind}`; --as takes {', '.join(kinds)}.")
    return spelt


def reader_for(name: str, head: bytes, kind: str | None) -> Reader | None:
    """With a kind, its last reader gets whatever none of its readers recognises."""
    able = [reader for reader in READERS if kind is None or kind in reader.kinds]
    return next((reader for reader in able if reader.recognises(name, head)), able[-1] if kind and able else None)


def read(document: Document) -> Iterator[Finding]:
    if len(document.files) == 1 and not document.head.strip():
        return iter([Note(f"{document.name} is empty")])
    if reader := reader_for(document.name, document.head, document.flags.kind):
        return reader.read(document)
    if document.name.lower().endswith((".zip", ".gz")):
        raise UnreadableError("the archive is cut short or damaged")
    raise UnreadableError("no reader recognises it", "UNRECOGNISED_FILE")
