import polars as pl
import shapely
from chispa import assert_df_equality
from making import NOON, F

from acrelake.registry.boundaries import BEGINNING_OF_TIME
from acrelake.registry.tables import BOUNDARIES
from acrelake.silver.fixes import in_force, near
from acrelake.storage.frames import to_spark


def test_a_revision_is_in_force_until_the_next_by_date_and_a_retirement_never(spark):
    history = [("F", 1, 0, False), ("F", 2, 20, True), ("F", 3, 10, False), ("F", 4, 10, False)]
    boundaries = spark.createDataFrame(history, "zone_id string, revision int, effective_from int, retired boolean")
    periods = spark.createDataFrame([(1, 0, 10), (4, 10, 20)], "revision int, effective_from int, effective_until int")
    assert_df_equality(in_force(boundaries).select(periods.columns), periods, ignore_row_order=True)


def test_shards_meet_boundaries_through_sedonas_index(lake):
    box = dict(zip(("west", "south", "east", "north"), F.bounds, strict=True))
    lake.store.append(BOUNDARIES, BOUNDARIES.of([{"zone_id": "F", "effective_from": BEGINNING_OF_TIME, **box}]))
    cells = {"inside": (-93.645, 42.005), "next door": (-93.635, 42.005), "far": (-93.615, 42.005)}
    footprints = [shapely.MultiPoint([cell]).wkb for cell in cells.values()]
    pieces = to_spark(lake.spark, pl.DataFrame({"shard": list(cells), "day": NOON.date(), "footprint": footprints}))
    pairs = near(pieces, lake.store.frame(BOUNDARIES), tolerance_m=5)
    assert sorted(row.shard for row in pairs.collect()) == ["inside", "next door"]
    assert "BroadcastIndexJoin" in pairs._jdf.queryExecution().executedPlan().toString()
