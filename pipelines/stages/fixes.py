"""`silver.fixes`, for the shards that have new pieces or lie near a changed boundary."""

from collections.abc import Iterator

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ...registry import changes
from ...registry.tables import BOUNDARIES
from ...silver.fixes import near, settle_fixes
from ...silver.tables import FIXES, VALIDATED
from ...storage.frames import to_polars, to_spark
from ...storage.tables import Among
from ..stage import Output, Work

_FIXES_PER_TASK = 500_000
_BOX = ("west", "south", "east", "north")


def build(work: Work) -> Iterator[Output]:
    redrawn = work.changed(BOUNDARIES)
    reanchor = redrawn.height and not work.rebuild and work.store.highest(FIXES, "reading")
    moved = shards_near(work, _pieces(work, None), redrawn) if reanchor else set()
    scope = work.scope("shard", moved | set(work.changed(VALIDATED)["shard"]))
    sizes = work.store.rows(VALIDATED, scope, ["kind", "state", "records"]).filter(kind="telemetry", state="sound")
    rows = FIXES.of([])
    if sizes.height:
        pieces = _pieces(work, scope)
        tasks = work.tasks(int(sizes["records"].sum()), _FIXES_PER_TASK)
        rows = settle_fixes(pieces, work.store.frame(BOUNDARIES), work.settings, tasks)
    revisions = redrawn.select("zone_id", "revision").unique().sort(pl.all()).to_dicts()
    entry = ("reanchor", {"revisions": revisions, "shards": sorted(moved)}) if moved else None
    yield Output(FIXES, rows, scope, entry=entry)


def _pieces(work: Work, scope: Among | None) -> DataFrame:
    return work.store.frame(VALIDATED, scope).where((F.col("kind") == "telemetry") & (F.col("state") == "sound"))


def shards_near(work: Work, pieces: DataFrame, redrawn: pl.DataFrame) -> set[str]:
    """Shards on any ground that these fields ever held, from the day on which each changed."""
    since = redrawn.group_by("zone_id").agg(since=pl.min("effective_from").dt.date())
    ever = changes.history(work.store, BOUNDARIES)
    boxes = ever.join(since, on="zone_id").select("since", *_BOX).drop_nulls().unique()
    close = near(pieces, to_spark(pieces.sparkSession, boxes), work.settings.anchoring.tolerance_m)
    return set(to_polars(close.where(F.col("day") >= F.col("since")).select("shard").distinct())["shard"])
