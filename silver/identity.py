"""One event for each identity: the first to arrive. Later ones are duplicates or conflicts."""

import json
from datetime import timedelta

import polars as pl

from .tables import CONTENT, IDENTITY

_IDENTITY = [column.name for column in IDENTITY]
_CONTENT = [column.name for column in CONTENT if column.name != "metadata"]
_EDGE = timedelta(seconds=15)  # Exports of one job start and end this far apart, as they allow for the flow of grain.


def rank_arrivals(fixes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first arrivals, in order of device and time; and the rest, each with `is_conflict`."""
    fixes = fixes.sort(*_IDENTITY, "reading", "record", maintain_order=True)  # Quick on runs that are in order.
    first = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _IDENTITY)
    fixes = fixes.with_columns(first=first)
    contested = fixes.filter(~pl.col("first") | ~pl.col("first").shift(-1, fill_value=True))
    spellings = contested["metadata"].drop_nulls().unique()
    metadata = pl.col("metadata").replace(spellings, [canonical(text) for text in spellings])
    is_new = pl.struct(*_IDENTITY, *_CONTENT, metadata).is_first_distinct()
    later = contested.with_columns(is_conflict=is_new).filter(~pl.col("first"))
    return fixes.filter("first").drop("first"), later.drop("first")


def rank_editions(fixes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The fixes that stand; and those that a better export of their job supersedes, whichever came first.

    A lesser export still counts for the work that it alone has, from before the better one starts or after it ends.
    """
    if fixes["edition"].drop_nulls().n_unique() < 2:
        return fixes, fixes.clear()
    at, job = pl.col("event_at"), ("device_id", "job")
    spans = fixes.drop_nulls("edition").group_by(*job, better="edition").agg(start=at.min(), end=at.max())
    during = at.is_between(pl.col("start") - _EDGE, pl.col("end") + _EDGE)
    superseded = (
        fixes.select(*job, "edition", "event_at", "working")
        .with_row_index()
        .join(spans, on=job)
        .filter(pl.col("better") > pl.col("edition"), during | ~pl.col("working"))
    )
    lesser = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(superseded["index"].implode())
    return fixes.filter(~lesser), fixes.filter(lesser)


def canonical(metadata: str) -> str:
    """A retry may order its keys anew."""
    try:
        return json.dumps(json.loads(metadata), sort_keys=True)
    except (ValueError, RecursionError):
        return metadata
