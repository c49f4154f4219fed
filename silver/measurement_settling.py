"""One shard's sound sensor readings to their rows of Silver. The result depends on no other shard."""

from collections.abc import Iterator

import polars as pl

from ..conf.research import MeasurementRules
from ..conf.settings import Settings
from ..storage.packing import unpack
from .anchoring import anchor, revisions_of
from .measurement_tables import IDENTITY
from .measurements import by_metric

_IDENTITY = [column.name for column in IDENTITY]
_SERIES = ("experiment_id", "device_id", "metric", "unit")
_NO_DATA = [-9999.0, -999.0, -999.9, 9999.0, -7999.0, -6999.0]  # What loggers write for a failed reading.
_FEWEST_NEIGHBOURS = 5
_LEAST_SPREAD = 0.02  # Of the median, so that the first step of a coarse sensor is no outlier.


def sort_arrivals(readings: pl.DataFrame) -> pl.DataFrame:
    """Give each a `state`. The first of an identity stands; a later one repeats it, or conflicts and is held."""
    first = pl.struct(_IDENTITY).is_first_distinct()
    conflicts = ~first & pl.struct(*_IDENTITY, "value", "unit").is_first_distinct()
    state = (
        pl.when(first).then(pl.lit("committed"))
        .when(~conflicts).then(pl.lit("duplicate"))
        .when("discarded").then(pl.lit("discarded"))
        .otherwise(pl.lit("held"))
    )  # fmt: skip
    return readings.sort(*_IDENTITY, "reading", "record", "value").with_columns(
        state=state,
        reasons=pl.when(conflicts).then(pl.lit(["CONFLICTING_RESUBMISSION"])),
        day=pl.col("measured_at").dt.date(),
    )


def flag_outliers(readings: pl.DataFrame, rules: MeasurementRules) -> pl.DataFrame:
    """Tukey's fences among a device's neighbouring readings, which follow a daily cycle or a trend."""
    value, metric = pl.col("value"), pl.col("metric")
    impossible = pl.any_horizontal(
        pl.col("given_value").is_in(_NO_DATA),
        *((metric == name) & ~value.is_between(*limits) for name, limits in by_metric(rules.ranges).items()),  # pyright: ignore
    )

    def quantile(share: float) -> pl.Expr:
        rolling = pl.when(~impossible).then(value).rolling_quantile
        fewest = min(_FEWEST_NEIGHBOURS, rules.outlier_window)
        return rolling(share, "linear", rules.outlier_window, min_samples=fewest, center=True).over(_SERIES)

    low, middle, high = map(quantile, (0.25, 0.5, 0.75))
    spread = pl.max_horizontal(high - low, _LEAST_SPREAD * middle.abs())
    beyond = pl.max_horizontal(low - value, value - high) > rules.outlier_fence * spread
    # With no spread at all the readings are zeros, and one that is not is a shower or the dawn.
    return readings.with_columns(is_outlier=impossible | (beyond & (spread > 0)).fill_null(False))


def anchored(readings: pl.DataFrame, revisions: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """A reading outside every field is still a reading."""
    placed = readings.drop_nulls("longitude").with_columns(event_at="measured_at", working=True)
    if placed.is_empty():
        return readings
    placed = anchor(placed, revisions, settings.anchoring).drop("event_at", "working", "reason")
    return pl.concat([placed, readings.filter(pl.col("longitude").is_null())], how="diagonal")


def committed(pieces: pl.DataFrame, shard: pl.DataFrame, settings: Settings) -> Iterator[pl.DataFrame]:
    readings = _sorted(pieces).filter(state="committed")
    yield anchored(flag_outliers(readings, settings.measurements), revisions_of(shard), settings)


def set_aside(pieces: pl.DataFrame, shard: pl.DataFrame) -> Iterator[pl.DataFrame]:
    yield _sorted(pieces).filter(pl.col("state") != "committed")


def _sorted(pieces: pl.DataFrame) -> pl.DataFrame:
    return sort_arrivals(unpack(pieces["body"])).with_columns(shard=pl.lit(pieces["shard"][0]))
