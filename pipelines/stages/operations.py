"""`gold.operations`, for the operations that changed fixes or a changed outline reopen."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from ...gold.operations import operations
from ...gold.reopening import reopen
from ...gold.stretches import NEEDED
from ...gold.swaths import SWATHS, swaths
from ...gold.tables import OPERATIONS
from ...registry import changes
from ...registry.tables import BOUNDARIES
from ...silver.tables import FIXES, WORK
from ...storage.tables import Among
from ..stage import Output, Work

_SLICES_PER_TASK = 5_000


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
        shards = work.shared_out(index.group_by("shard").agg(records=changes.ROWS.sum()), "shard")
        step = partial(_swaths_of, wanted=None if work.rebuild else index.select("day", *WORK))
        drawn = store.map_groups(FIXES, replace(shards, together=True), NEEDED, step).as_frame(SWATHS)
        if shards.count > 1:
            drawn = drawn.repartition(store.session.tasks_for(index.height, _SLICES_PER_TASK), *WORK[:2])
        rows = operations(drawn, store.frame(BOUNDARIES, zones), settings.operations, settings.seasons)
    yield Output(OPERATIONS, rows, replaced, written=zones)


def _swaths_of(fixes: pl.DataFrame, shards: pl.DataFrame, wanted: pl.DataFrame | None) -> Iterator[pl.DataFrame]:
    if wanted is not None:
        fixes = fixes.join(wanted, on=wanted.columns, how="semi", nulls_equal=True, maintain_order="left")
    return swaths(fixes)
