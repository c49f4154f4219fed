"""A parcel is what one executor reads at a time: a document, or a part of a large one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from ..conf.settings import Limits, Settings
from ..registry.readings import Reading
from .records import Context, Document, Held
from .rules import Contract
from .validation import Origin, rows_of, validate


@dataclass(frozen=True)
class Parcel:
    reading: Reading
    """With only this parcel's parts."""
    discarded: Mapping[str, Sequence[Sequence[int]]]
    head: bytes | None = None
    """For a part, the first bytes of its file."""

    def too_large(self, limits: Limits) -> bool:
        size = sum(part.size for file in self.reading.files for part in file.parts)
        return self.head is None and size > limits.document_mb << 20

    def payload_ids(self, limits: Limits) -> list[str]:
        """The payloads that an executor needs for it."""
        return list(dict.fromkeys(self.reading.payload_ids))[: 1 if self.too_large(limits) else None]


@dataclass(frozen=True)
class ParcelReader:
    """Arrow functions from raw payloads to rows of `silver.validated`."""

    settings: Settings
    contracts: Mapping[str, Contract]

    def read_payloads(self, batch: pl.DataFrame, parcels: Mapping[str, Sequence[Parcel]]) -> Iterator[pl.DataFrame]:
        """Rows of `bronze.payloads`, each of which is all that its parcels need."""
        for payload_id, body in batch.iter_rows(buffer_size=1):
            for parcel in parcels[payload_id]:
                yield from self._read(parcel, {payload_id: body})

    def read_gathered(self, batch: pl.DataFrame, parcels: Sequence[Parcel]) -> Iterator[pl.DataFrame]:
        """Rows of a parcel's `index` and its `payloads`."""
        for index, payloads in batch.iter_rows(buffer_size=1):
            yield from self._read(parcels[index], {each["payload_id"]: each["body"] for each in payloads})

    def _read(self, parcel: Parcel, bodies: Mapping[str, bytes]) -> Iterator[pl.DataFrame]:
        reading = parcel.reading
        files = {file.path: b"".join(bodies.get(part.payload_id, b"") for part in file.parts) for file in reading.files}
        document = Document(files, reading.flags, parcel.head, reading.files[0].parts[0].first_line)
        origin = Origin(
            reading.reading, {file.path: file.parts[0].payload_id for file in reading.files}, parcel.discarded
        )
        context = Context(reading.flags, reading.received_at, self.settings, self.contracts)
        if parcel.too_large(self.settings.limits):
            held = Held.unread(document, "FILE_TOO_LARGE", f"it is over {self.settings.limits.document_mb} MB")
            return rows_of(held, origin, context)
        return validate(document, origin, context)
