"""Swaths to operations: one field, type, crop and product, with no long pause."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from ..conf.settings import OperationRules, SeasonRules
from ..silver.tables import WORK
from ..storage.frames import st
from . import amounts

_DAY_S = 86_400
_TOLERATED = 0.02  # The share of an operation's fixes that may be unmeasured without a note.


def ground_of(wkb: str) -> Column:
    """The union of a group's polygons."""
    return st("Union_Aggr", st("GeomFromWKB", wkb))


def area_m2(ground: str | Column) -> Column:
    return st("AreaSpheroid", ground)


def operations(swaths: DataFrame, boundaries: DataFrame, rules: OperationRules, seasons: SeasonRules) -> DataFrame:
    """Rows of `gold.operations`. Each swath is clipped to the revision that was in force when it was worked."""
    totals = [F.sum(name).alias(name) for name in ("events", "swept_m2", "widthless", "isolated", *amounts.TOTALS)]
    period = [F.min("started_at").alias("started_at"), F.max("ended_at").alias("ended_at")]
    by_revision = (
        _with_first_day(swaths, rules)
        .withColumns(amounts.over_ground())
        .withColumn("widthless", F.when(F.col("width_m").isNull(), F.col("events")).otherwise(0))
        .withColumn("isolated", F.when(F.col("width_m").isNotNull() & ~F.col("in_pass"), F.col("events")).otherwise(0))
        .groupBy(*WORK, "first_day", "boundary_revision")
        .agg(
            *totals,
            *period,
            *amounts.labels(),
            F.collect_set("device_id").alias("devices"),
            ground_of("swath").alias("worked"),
        )
    )
    outlines = boundaries.select("zone_id", F.col("revision").alias("boundary_revision"), "geometry")
    inside = st("CollectionExtract", st("Intersection", "worked", st("GeomFromWKB", "geometry")), 3)
    whole = (
        by_revision.join(F.broadcast(outlines), ["zone_id", "boundary_revision"], "inner")
        .groupBy(*WORK, "first_day")
        .agg(
            *totals,
            *period,
            *(
                F.array_sort(F.array_distinct(F.flatten(F.collect_list(name)))).alias(name)
                for name in ("devices", "rate_units", "tank_mixes")
            ),
            F.array_sort(F.collect_list("boundary_revision")).alias("boundary_revisions"),
            st("Union_Aggr", "worked").alias("worked"),
            st("Union_Aggr", inside).alias("covered"),
        )
        .withColumns({"worked_m2": _measured("worked"), "covered_m2": _measured("covered")})
    )
    label = F.substring(F.sha2(F.to_json(F.struct(*WORK)), 256), 1, 6)
    return whole.select(
        F.concat_ws("/", "zone_id", "operation_type", "first_day", label).alias("operation_id"),
        *WORK,
        F.year(F.add_months("first_day", 1 - seasons.first_month)).alias("season"),
        "started_at",
        "ended_at",
        "devices",
        "boundary_revisions",
        "events",
        "swept_m2",
        "covered_m2",
        at_least_zero(F.col("swept_m2") - F.col("worked_m2")).alias("overlap_m2"),
        at_least_zero(F.col("worked_m2") - F.col("covered_m2")).alias("outside_m2"),
        _area_note().alias("area_note"),
        *amounts.applied(),
        *amounts.harvested(rules),
        st("AsBinary", "covered").alias("geometry"),
    )


def at_least_zero(area: Column) -> Column:
    """Null stays null, which `greatest` would make zero."""
    return F.when(area < 0, 0.0).otherwise(area)


def _measured(ground: str) -> Column:
    return F.when(F.col("swept_m2").isNotNull(), F.coalesce(area_m2(ground), F.lit(0.0)))


def _with_first_day(swaths: DataFrame, rules: OperationRules) -> DataFrame:
    """Name each swath's operation by the day on which it began."""
    in_order = Window.partitionBy(*WORK).orderBy("started_at", "ended_at")
    last_end = F.max("ended_at").over(in_order.rowsBetween(Window.unboundedPreceding, -1))
    pause_days = F.when(F.col("operation_type") == "harvest", rules.harvest_pause_days).otherwise(rules.pause_days)
    resumes = F.col("started_at").cast("double") - last_end.cast("double") < pause_days * _DAY_S
    so_far = in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow)
    opening = swaths.withColumn("opens_on", F.when(resumes, None).otherwise(F.col("day")))
    return opening.withColumn("first_day", F.max("opens_on").over(so_far))


def _area_note() -> Column:
    events = F.col("events")
    causes = {"widthless": "have no width", "isolated": "are too far apart to join"}
    notes = [
        F.when(F.col(count) > _TOLERATED * events, F.format_string(f"%d of %d working fixes {cause}", count, events))
        for count, cause in causes.items()
    ]
    return F.nullif(F.concat_ws("; ", *notes), F.lit(""))
