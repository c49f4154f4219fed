"""The shards of one kind of record that a stage must settle, each with the boundaries near it."""

from dataclasses import replace

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ...registry import changes
from ...registry.tables import BOUNDARIES
from ...silver.fixes import near, revisions_near
from ...silver.tables import VALIDATED
from ...storage.frames import to_polars, to_spark
from ...storage.store import Groups
from ...storage.tables import Among
from ..stage import Work

_FEW_PIECES = 1_000
_BOX = ("west", "south", "east", "north")


def to_settle(work: Work, kind: str, scope: Among | None) -> Groups | None:
    pieces = work.store.rows(VALIDATED, scope, ["kind", "state", "shard", "day", "records"])
    sizes = pieces.filter(kind=kind, state="sound").group_by("shard", "day").agg(pl.sum("records"))
    if sizes.is_empty():
        return None
    located = _pieces(work, kind, scope)
    located = located.coalesce(1) if pieces.height < _FEW_PIECES else located  # One partition needs no shuffle.
    revisions = revisions_near(located, work.store.frame(BOUNDARIES), work.settings.anchoring.tolerance_m)
    return replace(work.shared_out(sizes, "shard"), beside=revisions)


def shards_near(work: Work, kind: str, redrawn: pl.DataFrame) -> set[str]:
    """Shards on any ground that these fields ever held, from the day on which each changed."""
    since = redrawn.group_by("zone_id").agg(since=pl.min("effective_from").dt.date())
    ever = changes.history(work.store, BOUNDARIES)
    boxes = ever.join(since, on="zone_id").select("since", *_BOX).drop_nulls().unique()
    pieces = _pieces(work, kind, None)
    close = near(pieces, to_spark(pieces.sparkSession, boxes), work.settings.anchoring.tolerance_m)
    return set(to_polars(close.where(F.col("day") >= F.col("since")).select("shard").distinct())["shard"])


def _pieces(work: Work, kind: str, scope: Among | None) -> DataFrame:
    return work.store.frame(VALIDATED, scope).where((F.col("kind") == kind) & (F.col("state") == "sound"))
