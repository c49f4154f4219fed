"""Many records as one binary value, so that Spark handles few rows.

A body is two Arrow IPC streams: the first record whole, then the columns in which the records differ. Most columns of a
machine's day are empty or the same throughout, and Polars sorts, filters and joins a constant at no cost.
"""

import io
from collections.abc import Iterable

import polars as pl

_LENGTH = 4


def pack(rows: pl.DataFrame) -> bytes:
    first = _stream(rows.head(1))
    differing = [column for column in rows if not _is_constant(column)] or rows.get_columns()[:1]
    return b"".join([len(first).to_bytes(_LENGTH), first, _stream(pl.DataFrame(differing))])


def unpack(bodies: Iterable[bytes]) -> pl.DataFrame:
    """The records in some bodies, one after another."""
    return pl.concat(map(_unpacked, bodies))


def _is_constant(column: pl.Series) -> bool:
    if column.has_nulls():
        return column.null_count() == len(column)
    return len(column) > 1 and not column.dtype.is_nested() and (column == column.head(1)).all()


def _stream(rows: pl.DataFrame) -> bytes:
    # The oldest layout copies just these rows' strings; a view would bring the whole batch's.
    return rows.rechunk().write_ipc_stream(None, compression="lz4", compat_level=pl.CompatLevel.oldest()).getvalue()


def _unpacked(body: bytes) -> pl.DataFrame:
    end = _LENGTH + int.from_bytes(body[:_LENGTH])
    first, differing = (pl.read_ipc_stream(io.BytesIO(part)) for part in (body[_LENGTH:end], body[end:]))
    constants = first.drop(differing.columns)
    return differing.with_columns(pl.lit(column).first() for column in constants).select(first.columns)
