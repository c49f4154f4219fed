"""One event for each identity: the first to arrive. Later ones are duplicates or conflicts."""

import json

import polars as pl

from .tables import CONTENT, IDENTITY

_IDENTITY = [column.name for column in IDENTITY]
_CONTENT = [column.name for column in CONTENT if column.name != "metadata"]


def rank_arrivals(fixes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first arrivals, in order of device and time; and the rest, each with `is_conflict`."""
    fixes = fixes.sort(*_IDENTITY, "reading", "record")
    first = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in _IDENTITY)
    fixes = fixes.with_columns(first=first)
    contested = fixes.filter(~pl.col("first") | ~pl.col("first").shift(-1, fill_value=True))
    spellings = contested["metadata"].drop_nulls().unique()
    metadata = pl.col("metadata").replace(spellings, [_canonical(text) for text in spellings])
    is_new = pl.struct(*_IDENTITY, *_CONTENT, metadata).is_first_distinct()
    later = contested.with_columns(is_conflict=is_new).filter(~pl.col("first"))
    return fixes.filter("first").drop("first"), later.drop("first")


def _canonical(metadata: str) -> str:
    """A retry may order its keys anew."""
    try:
        return json.dumps(json.loads(metadata), sort_keys=True)
    except (ValueError, RecursionError):
        return metadata
