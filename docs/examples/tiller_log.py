"""A reader for a made-up binary log: `TILL`, a serial of 8 letters, then a record for each fix."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from acrelake.silver.records import Document, Finding, Reader, Records, UnreadableError

HEADER_BYTES = 12
RECORD = np.dtype([("seconds", "<u4"), ("longitude", "<f8"), ("latitude", "<f8"), ("width_cm", "<u2")])


def read(document: Document) -> Iterator[Finding]:
    count, left_over = divmod(len(document.body) - HEADER_BYTES, RECORD.itemsize)
    log = pl.DataFrame(np.frombuffer(document.body, RECORD, count, HEADER_BYTES))
    fixes = log.select(
        "longitude",
        "latitude",
        record=pl.int_range(1, pl.len() + 1),
        device_id=pl.lit(document.body[4:HEADER_BYTES].decode()),
        event_seq=0,
        event_at=pl.from_epoch("seconds").dt.replace_time_zone("UTC"),
        operation_type=pl.lit("till"),
        width_m=pl.col("width_cm") / 100,
    )
    yield Records("telemetry", fixes)
    if left_over:
        raise UnreadableError("its last record is cut short")


READER = Reader(kinds=("telemetry",), recognises=lambda name, head: head.startswith(b"TILL"), read=read)
