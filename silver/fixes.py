"""Which boundaries a shard has to be settled against.

Sedona pairs each shard with the revisions near its footprint, however many fields there are. An Arrow function then
settles the shard's fixes against those few, so millions of fixes are never shuffled, sorted or joined row by row.
"""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from ..storage.frames import st
from .telemetry import CELL_DEGREES


def in_force(boundaries: DataFrame) -> DataFrame:
    """The revisions that are ever in force, each with its `effective_until`: null while it stands."""
    history = Window.partitionBy("zone_id").orderBy("effective_from", "revision")
    periods = boundaries.withColumn("effective_until", F.lead("effective_from").over(history))
    return periods.where(~F.col("retired") & ~F.col("effective_from").eqNullSafe(F.col("effective_until")))


def near(pieces: DataFrame, boxes: DataFrame, tolerance_m: float) -> DataFrame:
    """Each piece's `shard` and `day`, beside each box (`west` to `north`) that one of its fixes may belong to."""
    cell = F.explode(st("Dump", st("GeomFromWKB", "footprint"))).alias("cell")
    either_way = F.explode(F.array("cell", st("FlipCoordinates", "cell"))).alias("cell")  # To tell swapped fixes.
    cells = pieces.select("shard", "day", cell).select("shard", "day", either_way)
    degrees = tolerance_m / 100_000  # A little over, at any latitude.
    across = CELL_DEGREES / 2 + degrees / F.cos(F.radians(F.greatest(F.abs("south"), F.abs("north"))))
    along = CELL_DEGREES / 2 + degrees
    corners = F.col("west") - across, F.col("south") - along, F.col("east") + across, F.col("north") + along
    reach = boxes.withColumn("reach", st("PolygonFromEnvelope", *corners))
    return cells.join(F.broadcast(reach), st("Intersects", "reach", "cell"), "inner").drop("cell", "reach")


def revisions_near(pieces: DataFrame, boundaries: DataFrame, tolerance_m: float) -> DataFrame:
    """Each `shard` that lies near any, with its `revisions`."""
    revision = F.struct("zone_id", "revision", "effective_from", "effective_until", "geometry")
    pairs = near(pieces, in_force(boundaries.coalesce(1)), tolerance_m)  # One partition needs no shuffle.
    return pairs.groupBy("shard").agg(F.collect_set(revision).alias("revisions"))  # A field spans several cells.
