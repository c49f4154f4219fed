"""One shard's sound fixes to their rows of `silver.fixes`. The result depends on no other shard."""

from collections.abc import Iterator

import polars as pl

from ..conf.settings import Settings
from .anchoring import anchor
from .cleaning import flag_yields
from .identity import rank_arrivals, rank_editions
from .passes import link_fixes
from .validation import unpack


def settle(fixes: pl.DataFrame, revisions: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Drop nothing: give each fix its pass, its field, and its `state`."""
    standing, superseded = rank_editions(fixes)
    first, later = rank_arrivals(standing)
    first = anchor(link_fixes(first, settings.passes), revisions, settings.anchoring)
    first = flag_yields(first, settings.cleaning)
    later = later.with_columns(reason=pl.when("is_conflict").then(pl.lit("CONFLICTING_RESUBMISSION")))
    state = (
        pl.when("discarded").then(pl.lit("discarded"))
        .when(pl.col("reason").is_not_null()).then(pl.lit("held"))
        .when(pl.col("zone_id").is_null()).then(pl.lit("duplicate"))
        .otherwise(pl.lit("committed"))
    )  # fmt: skip
    reasons = pl.when(pl.col("reason").is_not_null()).then(pl.concat_list("reason"))
    return pl.concat([first, later, superseded], how="diagonal").with_columns(
        state=state, reasons=reasons, day=pl.col("event_at").dt.date()
    )


def settle_shards(shards: pl.DataFrame, settings: Settings) -> Iterator[pl.DataFrame]:
    """`shards` has a row for each: its `shard` and `day`, the `bodies` of its pieces and the `revisions` near them."""
    for index, (shard, day) in enumerate(shards.select("shard", "day").iter_rows()):
        row = shards.slice(index, 1)
        revisions = row["revisions"].explode().struct.unnest().drop_nulls("zone_id")
        settled = settle(unpack(row["bodies"].explode()), revisions, settings)
        yield settled.filter(day=day).with_columns(shard=pl.lit(shard))
