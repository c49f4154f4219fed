"""`silver.features`, for the pieces that are new or have a record whose fate changed.

It is one commit, so no reader ever finds two current versions of a feature.
"""

from collections.abc import Iterator

import polars as pl
from pyspark.sql import functions as F

from ...silver.layers.settling import PIECE_COLUMNS, features
from ...silver.layers.tables import FEATURES, REPEATS
from ...silver.tables import VALIDATED
from ...storage.store import Mapped
from ...storage.tables import Among
from ..stage import Output, Work
from .feature_ids import standing


def build(work: Work) -> Iterator[Output]:
    store, changed = work.store, {*work.changed(VALIDATED)["shard"], *work.changed(REPEATS)["piece"]}
    pieces = _with_versions(work, standing(work, changed))
    repeated = Among("piece", pieces.values)
    if not pieces.values:
        rows = FEATURES.of([])
    elif store.rows(REPEATS, repeated, ["n"]).is_empty():
        rows = store.map_rows(VALIDATED, pieces, PIECE_COLUMNS, features)
    else:
        fates = (
            store.frame(REPEATS, repeated)
            .groupBy(F.col("piece").alias("shard"))
            .agg(F.collect_list(F.struct("state", "records", "versions")).alias("repeats"))
        )
        rows = Mapped(store.frame(VALIDATED, pieces).select(PIECE_COLUMNS).join(fates, "shard", "left"), features)
    yield Output(FEATURES, rows, work.scope("piece", changed))


def _with_versions(work: Work, pieces: Among) -> Among:
    """A piece of nothing but retries, as most of a daily snapshot is, need not be opened."""
    fates = work.store.rows(REPEATS, Among("piece", pieces.values), ["piece", "state", "n"])
    lost = (
        fates.filter(~pl.col("state").is_in(["current", "superseded"])).group_by(shard="piece").agg(records=pl.sum("n"))
    )
    if lost.is_empty():
        return pieces
    sizes = work.store.rows(VALIDATED, Among("shard", set(lost["shard"])), ["shard", "records"])
    return Among("shard", {*pieces.values} - {*sizes.join(lost, on=["shard", "records"])["shard"]})
