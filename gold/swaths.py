"""Working fixes to swaths: one for each stretch of a pass with one width, in one revision of one field."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ..storage.frames import map_batches
from .stretches import LABELS, STRETCH, SUMS, SWATHS, draw_swaths


def swaths(stretches: DataFrame) -> DataFrame:
    """From the rows of `stretches.gather`, which has cut a stretch wherever a batch ended."""
    whole = stretches.groupBy(*STRETCH, *LABELS).agg(
        F.min("started_at").alias("started_at"),
        F.max("ended_at").alias("ended_at"),
        F.sum("events").alias("events"),
        F.sum("distance_m").alias("distance_m"),
        *(F.sum(name).alias(name) for name in SUMS),
        *(F.collect_list(name).alias(name) for name in ("fixes", "patches")),
    )
    return map_batches(whole.withColumn("swept_m2", F.col("distance_m") * F.col("width_m")), draw_swaths, SWATHS)
