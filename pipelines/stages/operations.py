"""`gold.operations`, for the operations that changed fixes or a changed outline reopen."""

from collections.abc import Iterator

import polars as pl

from ...gold.operations import operations
from ...gold.reopening import reopen
from ...gold.stretches import NEEDED, STRETCHES, gather
from ...gold.swaths import swaths
from ...gold.tables import OPERATIONS
from ...registry import changes
from ...registry.tables import BOUNDARIES
from ...silver.tables import FIXES, WORK
from ...storage.frames import matching
from ...storage.tables import Among
from ..stage import Output, Work


def build(work: Work) -> Iterator[Output]:
    store, settings = work.store, work.settings
    index = changes.slices(store, FIXES)
    if work.rebuild:
        zones, replaced = None, None
    else:
        # A revision that was read anew keeps its number, so its fixes may be unchanged while its outline is not.
        redrawn = work.changed(BOUNDARIES).group_by("zone_id").agg(since=pl.min("effective_from").dt.date())
        reclipped = index.join(redrawn, on="zone_id").filter(pl.col("day") >= pl.col("since")).drop("since")
        changed = pl.concat([work.changed(FIXES), reclipped])
        zones = Among("zone_id", set(changed["zone_id"]))
        known = store.rows(OPERATIONS, zones, ["operation_id", *WORK, "started_at", "ended_at"])
        reopened = reopen(changed, index, known, settings.operations)
        index, replaced = reopened.days, Among("operation_id", reopened.operation_ids)
    rows = OPERATIONS.of([])
    if index.height:
        parts = store.map_rows(FIXES, work.scope("shard", index["shard"]), NEEDED, gather).as_frame(STRETCHES)
        if not work.rebuild:
            parts = matching(parts, index.select("day", *WORK))
        rows = operations(swaths(parts), store.frame(BOUNDARIES, zones), settings.operations, settings.seasons)
    yield Output(OPERATIONS, rows, replaced, written=zones)
