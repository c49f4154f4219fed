"""`sensor_series`: each metric by day, for each plot or treatment."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from ..conf.models import Strict, TimeZone
from ..silver.measurement_tables import MEASUREMENTS
from ..storage.tables import Column, Table
from .layout import NOWHERE, Ground, column, one_each
from .template import Run, Template

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_PLACED = Table(
    "placed", "a reading with its plot", (*MEASUREMENTS.columns, Column("treatment", "string", "Its plot's"))
)


class Params(Strict):
    by: Literal["plot", "treatment"] = "plot"
    metrics: list[str] | None = None
    treatment: str | None = None
    device: str | None = None
    timezone: TimeZone = "UTC"
    """Where days begin."""
    keep_outliers: bool = False


def layout_of(run: Run) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The plots with their treatments and outlines, and the plot of each device that stays in one."""
    design, params = run.design, run.params
    devices = column(design, "device", params.device)
    known = pl.DataFrame(
        {
            "device_id": devices,
            "plot_id": design.get_column("plot_id", default=devices),
            "treatment": column(design, "treatment", params.treatment, required=params.by == "treatment"),
            "geometry": design.get_column("geometry", default=pl.Series([None] * design.height, dtype=pl.Binary)),
        }
    )
    return one_each(known.drop("device_id"), "plot_id"), one_each(known.select("device_id", "plot_id"), "device_id")


def in_plots(readings: pl.DataFrame, plots: pl.DataFrame, devices: pl.DataFrame, zone: str) -> Iterator[pl.DataFrame]:
    """The plot that a reading names comes first, then its device's, then the one that it lies in."""
    lying = pl.lit(None, pl.String)
    if plots["geometry"].count():
        plot, shared = Ground(plots["geometry"].to_list()).locate(readings.select("longitude", "latitude").to_numpy())
        lying = plots["plot_id"].gather(pl.Series(plot).set(pl.Series((plot == NOWHERE) | shared), None))
    assigned = pl.col("device_id").replace_strict(*devices, default=None, return_dtype=pl.String)
    yield readings.with_columns(
        plot_id=pl.coalesce("plot_id", assigned, lying), day=pl.col("measured_at").dt.convert_time_zone(zone).dt.date()
    ).join(plots.drop("geometry"), on="plot_id", how="left")


def placed(readings: DataFrame, run: Run) -> DataFrame:
    from ..storage.frames import map_batches

    plots, devices = layout_of(run)
    wanted = readings.where(readings["metric"].isin(run.params.metrics)) if run.params.metrics else readings
    return map_batches(wanted, partial(in_plots, plots=plots, devices=devices, zone=run.params.timezone), _PLACED)


def by_day(readings: DataFrame, run: Run) -> DataFrame:
    """Each plot weighs the same in its treatment, however often it was read. Units are never mixed."""
    from pyspark.sql import functions as F

    value = F.when(~F.col("is_outlier") | F.lit(run.params.keep_outliers), F.col("value"))
    unplaced_device = F.when(F.col("plot_id").isNull(), F.col("device_id")).alias("device_id")
    series = ("metric", "unit", "day")
    plots = readings.groupBy("plot_id", unplaced_device, "treatment", *series).agg(
        F.avg(value).alias("mean"),
        F.min(value).alias("min"),
        F.max(value).alias("max"),
        F.stddev(value).alias("std_dev"),
        F.count("*").alias("readings"),
        F.count_if("is_outlier").alias("outliers"),
    )
    if run.params.by == "plot":
        return plots
    return plots.groupBy("treatment", *series).agg(
        F.avg("mean").alias("mean"),
        F.try_divide(F.stddev("mean"), F.sqrt(F.count("mean"))).alias("std_error"),
        F.count("mean").alias("plots"),
        F.sum("readings").alias("readings"),
        F.sum("outliers").alias("outliers"),
    )


def headline(days: pl.DataFrame) -> pl.DataFrame:
    return days.group_by("unit", "treatment", outcome="metric").agg(pl.mean("mean"))


TEMPLATE = Template(
    name="sensor_series",
    source=MEASUREMENTS.name,
    steps={"silver": placed, "gold": by_day},
    params=Params,
    code=[Path(__file__)],
    check=layout_of,
    headline=headline,
)
