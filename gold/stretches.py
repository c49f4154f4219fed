"""The Arrow functions on either side of the shuffle that makes swaths. Fixes cross it packed, a stretch to a row."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ..silver.tables import FIXES, WORK
from ..storage.tables import Column, Table
from .outline import swath

STRETCH = (*WORK, "boundary_revision", "day", "device_id", "section", "job", "pass_id", "width_m", "spans_m")
_FIX = ("pass_step", "longitude", "latitude", "back_east_m", "back_north_m", "ahead_east_m", "ahead_north_m")
NEEDED = (*STRETCH, *_FIX, "state", "working", "event_at", "distance_m")
"""The columns of `silver.fixes` that `gather` reads."""

_SHARED = (
    *(column for column in FIXES.columns if column.name in STRETCH),
    Column("started_at", "timestamp", "Its first fix"),
    Column("ended_at", "timestamp", "Its last fix"),
    Column("events", "long", "Its fixes"),
)
STRETCHES = Table(
    "stretches",
    "the fixes of a stretch that lay in one batch",
    (*_SHARED, Column("distance_m", "double", "Their length"), Column("fixes", "binary", "As rows of doubles")),
)
SWATHS = Table(
    "swaths",
    "a stretch of a pass",
    (
        *_SHARED,
        Column("swept_m2", "double", "Null without a width, or for fixes that no swath joins"),
        Column("swath", "binary", "WGS84 WKB"),
    ),
)


def gather(fixes: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Rows of `silver.fixes` to `STRETCHES`."""
    fixes = fixes.filter(state="committed", working=True)
    runs = fixes.group_by(pl.struct(STRETCH).rle_id().alias("run"), maintain_order=True).agg(
        pl.first(*STRETCH),
        started_at=pl.min("event_at"),
        ended_at=pl.max("event_at"),
        events=pl.len(),
        distance_m=pl.when(pl.first("pass_id").is_not_null()).then(pl.sum("distance_m")),
    )
    numbers = fixes.select(_FIX).cast(pl.Float64).to_numpy(order="c")
    packed = [
        numbers[end - count : end].tobytes()
        for count, end in zip(runs["events"], runs["events"].cum_sum(), strict=True)
    ]
    drawable = pl.col("pass_id").is_not_null() & pl.col("width_m").is_not_null()
    yield runs.with_columns(fixes=pl.when(drawable).then(pl.Series(packed, dtype=pl.Binary)))


def draw_swaths(stretches: pl.DataFrame) -> Iterator[pl.DataFrame]:
    drawn = [
        swath(np.frombuffer(b"".join(packed)).reshape(-1, len(_FIX)), width_m, spans_m) if packed else None
        for packed, width_m, spans_m in stretches.select("fixes", "width_m", "spans_m").iter_rows()
    ]
    yield stretches.with_columns(swath=pl.Series(drawn, dtype=pl.Binary))
