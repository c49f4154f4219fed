"""Operations to acreage: for each field, season and type, the ground that any of them covered."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ..storage.frames import st
from .operations import area_m2, at_least_zero, united
from .tables import ACRE_M2


def acreage(operations: DataFrame, boundaries: DataFrame) -> DataFrame:
    """Rows of `gold.acreage`. Ground that two operations both covered counts once, and once more as overlap."""
    outline = F.struct("revision", "name", "geometry")
    histories = boundaries.groupBy("zone_id").agg(F.array_sort(F.collect_list(outline)).alias("history"))
    seasons = operations.groupBy("zone_id", "season", "operation_type").agg(
        F.count("*").alias("operations"),
        F.flatten(F.collect_list("boundary_revisions")).alias("revisions"),
        *(F.sum(area).alias(area) for area in ("swept_m2", "overlap_m2", "outside_m2")),
        F.sum("covered_m2").alias("each_covered_m2"),
        united(st("GeomFromWKB", "geometry")).alias("covered"),
        F.array_join(F.array_sort(F.collect_set("area_note")), "; ").alias("area_note"),
    )
    used = F.filter("history", lambda each: F.array_contains("revisions", each["revision"]))
    field = st("Union", F.transform(used, lambda each: st("GeomFromWKB", each["geometry"])))
    covered = F.when(F.col("swept_m2").isNotNull(), F.least(F.coalesce(area_m2("covered"), F.lit(0.0)), "boundary_m2"))
    return (
        seasons.join(histories, "zone_id", "inner")
        .withColumns({"boundary_m2": area_m2(field), "name": F.element_at(used, -1)["name"]})
        .withColumn("covered_m2", covered)
        .select(
            "zone_id",
            "name",
            "season",
            "operation_type",
            "operations",
            "boundary_m2",
            "swept_m2",
            "covered_m2",
            at_least_zero(F.col("overlap_m2") + F.col("each_covered_m2") - F.col("covered_m2")).alias("overlap_m2"),
            "outside_m2",
            F.nullif(F.col("area_note"), F.lit("")).alias("area_note"),
            (F.col("covered_m2") / ACRE_M2).alias("covered_acres"),
        )
    )
