"""Replays, conflicts and retractions: what becomes of submissions that share an identity."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from .tables import RESUBMISSIONS


def keyed(rows: DataFrame) -> DataFrame:
    """A number that is cheaper to compare than the identity. A collision only brings two identities to be judged."""
    return rows.withColumn("key", F.xxhash64("source", "source_id"))


def contested(submissions: DataFrame, touched: DataFrame | None) -> DataFrame:
    """The `key` of each identity, among those touched, that more than one record has."""
    keys = submissions.where("is_first_day").select("key")
    keys = keys if touched is None else keys.join(touched, "key", "semi")
    return keys.groupBy("key").count().where(F.col("count") > 1).select("key")


def judge(submissions: DataFrame) -> DataFrame:
    """The first to arrive stands, unless it is retracted. The same content again is a replay; other content is held."""
    identity = Window.partitionBy("source", "source_id")
    alike = Window.partitionBy("source", "source_id", "is_deleted")
    same = Window.partitionBy("source", "source_id", "is_deleted", "content_hash")
    discarded = F.col("state") == "discarded"
    arrival = F.struct(discarded.alias("discarded"), "reading", "record")
    is_first = arrival == F.min(arrival).over(alike)
    is_new = (arrival == F.min(arrival).over(same)) & ~F.col("is_deleted")
    retracted = F.max("is_deleted").over(identity) != F.min("is_deleted").over(identity)
    state = F.when(discarded, "discarded").when(is_first, "committed").when(is_new, "held").otherwise("duplicate")
    # A retry restamps `modified`, and must not overtake a correction by it.
    fates = submissions.where(F.col("reasons").isNull()).withColumns(
        {"state": state, "stands": is_first & ~retracted, "modified_at": F.min("modified_at").over(same)}
    )
    held, replayed = F.col("state") == "held", F.col("state") == "duplicate"
    reasons = F.when(held, F.array(F.lit("CONFLICTING_RESUBMISSION"))).when(replayed, F.array(F.lit("REPLAYED")))
    detail = F.when(held, F.format_string("%s from %s came earlier with other content", "source_id", "source"))
    return fates.withColumns({"reasons": reasons, "detail": detail}).select(RESUBMISSIONS.names)
