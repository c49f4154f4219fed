"""`field_summary`: what was done on each selected field, with how much ground and at what rate."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ..conf.flags import OperationType
from ..conf.models import Strict
from ..registry.tables import BOUNDARIES
from .template import Run, Template

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Params(Strict):
    operation_types: list[OperationType] | None = None
    """Leave out to take every type."""


def working_events(events: DataFrame, run: Run) -> DataFrame:
    working, types = events.where("working"), run.params.operation_types
    return working.where(working["operation_type"].isin(types)) if types else working


def summarise(events: DataFrame, run: Run) -> DataFrame:
    """A row for each operation, measured from the selected events alone."""
    from pyspark.sql import functions as F

    from ..gold.operations import operations
    from ..gold.stretches import NEEDED
    from ..gold.swaths import SWATHS, swaths
    from ..gold.tables import ACRE_M2
    from ..silver.tables import WORK
    from ..storage.grouping import shuffled

    days = events.select(*NEEDED, F.concat_ws("/", "day", "device_id").alias("shard"))
    drawn = shuffled(days, "shard", lambda fixes, _: swaths(fixes)).as_frame(SWATHS).repartition(*WORK[:2])
    done = operations(drawn, run.tables[BOUNDARIES.name], run.settings.operations, run.settings.seasons)
    return done.select(
        *("operation_id", *WORK, "season", "started_at", "ended_at", "events", "swept_m2", "covered_m2"),
        (F.col("covered_m2") / ACRE_M2).alias("covered_acres"),
        *("area_note", "mean_rate", "rate_unit", "yield_kg_ha", "yield_basis"),
    )


def headline(done: pl.DataFrame) -> pl.DataFrame:
    acres = pl.col("covered_acres")
    return done.group_by(treatment="operation_type").agg(
        outcome=pl.lit("covered area"), unit=pl.lit("acre"), replicates=acres.count(), mean=acres.mean()
    )


TEMPLATE = Template(
    name="field_summary",
    source="silver.events",
    steps={"silver": working_events, "gold": summarise},
    headline=headline,
    code=[Path(__file__)],
    params=Params,
    consults=[BOUNDARIES.name],
    settings=["operations", "seasons"],
)
