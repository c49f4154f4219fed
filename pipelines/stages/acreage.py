"""`gold.acreage`, for the seasons of fields whose operations or outlines changed."""

from collections.abc import Iterator

import polars as pl

from ...gold.acreage import acreage
from ...gold.tables import ACREAGE, OPERATIONS
from ...registry.tables import BOUNDARIES
from ...storage.frames import to_spark
from ..stage import Output, Work

_ROW = ["zone_id", "season", "operation_type"]


def build(work: Work) -> Iterator[Output]:
    store, changed, redrawn = work.store, work.changed(OPERATIONS), work.changed(BOUNDARIES)["zone_id"]
    zones = work.scope("zone_id", [*changed["zone_id"], *redrawn])
    kept = ACREAGE.of([]) if work.rebuild else store.rows(ACREAGE, zones)
    kept = kept.join(changed, on=_ROW, how="anti").filter(~pl.col("zone_id").is_in(redrawn.implode()))
    rows = kept
    if store.rows(OPERATIONS, zones, _ROW).join(kept, on=_ROW, how="anti").height:
        earlier = to_spark(store.session.spark, kept)
        operations = store.frame(OPERATIONS, zones).join(earlier.hint("broadcast"), _ROW, "anti")
        rows = acreage(operations, store.frame(BOUNDARIES, zones)).unionByName(earlier)
    yield Output(ACREAGE, rows, zones)
