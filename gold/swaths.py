"""Working fixes to swaths: the ground that a machine worked in one field on one day."""

from collections.abc import Iterator

import polars as pl
import shapely

from ..silver.tables import FIXES, WORK
from ..storage.tables import Column, Table
from .stretches import LABELS, MEASURES, STRETCH, SUMS, draw_swaths, gather

_SHIFT = (*WORK, "boundary_revision", "day", "device_id")

SWATHS = Table(
    "swaths",
    "a machine's stretches in one revision of a field on one day, with one width",
    (
        *(column for column in FIXES.columns if column.name in (*_SHIFT, "width_m")),
        *MEASURES,
        Column("in_pass", "boolean", "False for fixes that no swath joins"),
        Column("swept_m2", "double", "Null for those, and without a width"),
        Column("swath", "binary", "WGS84 WKB: the ground of all the day's widths, on one of their rows"),
    ),
)


def swaths(fixes: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """An Arrow function, for rows of `silver.fixes` among which each machine's day is whole."""
    totals = [pl.min("started_at"), pl.max("ended_at"), *(pl.sum(name) for name in ("events", "distance_m", *SUMS))]
    (runs,) = gather(fixes)
    whole = runs.group_by(*STRETCH, *LABELS).agg(*totals, pl.col("fixes", "patches").drop_nulls())
    (drawn,) = draw_swaths(whole.sort("started_at", "section", "job", "pass_id", "width_m"))
    grounds = drawn.group_by(_SHIFT).agg(pl.col("swath").drop_nulls())
    united = pl.Series([_united(each) for each in grounds["swath"]], dtype=pl.Binary)
    yield (
        drawn.group_by(*_SHIFT, "width_m", *LABELS, in_pass=pl.col("pass_id").is_not_null())
        .agg(totals)
        .join(grounds.with_columns(swath=united), on=_SHIFT, nulls_equal=True)
        .with_columns(
            swept_m2=pl.when("in_pass").then(pl.col("distance_m") * pl.col("width_m")),
            swath=pl.when(pl.struct(_SHIFT).is_first_distinct()).then("swath"),
        )
    )


def _united(swaths: pl.Series) -> bytes | None:
    return shapely.union_all(shapely.from_wkb(swaths.to_numpy())).wkb if len(swaths) else None
