"""`silver.features`, for the pieces that are new or have a record whose fate changed.

It is one commit, so no reader ever finds two current versions of a feature.
"""

from collections.abc import Iterator

import polars as pl

from ...silver.layers.settling import ABOUT_PIECE, BY_PIECE, by_piece, features
from ...silver.layers.tables import FEATURES, REPEATS
from ...silver.tables import VALIDATED
from ...storage.tables import Among
from ..stage import Output, Work
from .feature_ids import standing

_USUAL_BYTES = 200  # Of a record. A task takes fewer of those that are larger.


def build(work: Work) -> Iterator[Output]:
    store, changed = work.store, {*work.changed(VALIDATED)["shard"], *work.changed(REPEATS)["piece"]}
    chosen, rows = standing(work, changed), FEATURES.of([])
    fates = store.summarise(REPEATS, Among("piece", chosen.values), by_piece, BY_PIECE)
    fates = fates.group_by("shard").agg("repeats", pl.sum("left_out"))
    pieces = store.rows(VALIDATED, chosen, ["shard", "records", "detail"]).join(fates, on="shard", how="left")
    # A piece of nothing but retries, as most of a daily snapshot is, need not be opened.
    pieces = pieces.filter(pl.col("records").ne_missing(pl.col("left_out")))
    if pieces.height:
        size = pl.col("detail").str.json_path_match("$.size").cast(pl.Int64)
        sizes = pieces.select("shard", "repeats", records=size // _USUAL_BYTES + 1)
        rows = store.map_groups(VALIDATED, work.shared_out(sizes, "shard"), [*ABOUT_PIECE, "body"], features)
    yield Output(FEATURES, rows, work.scope("piece", changed))
