"""Whole groups of rows for an Arrow function, without the JVM handling the rows one by one."""

from collections.abc import Callable, Iterator

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from .frames import map_batches, to_polars, to_spark
from .packing import pack, unpack
from .session import Session
from .store import Groups, GroupStep, Mapped, Tasks
from .tables import Column, Table


def fetched(
    session: Session, groups: Groups, fetch: Callable[[list[str]], pl.DataFrame], step: GroupStep
) -> Mapped | Tasks:
    """Each task reads its own groups' rows from the table's files, so nothing is shuffled."""
    key, together = groups.key, groups.together

    def run(about: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if together:
            yield from step(fetch(about[key].to_list()), about)
            return
        rows = fetch(about[key].to_list()).partition_by(key, as_dict=True)
        for one in about.sort(key).iter_slices(1):
            yield from step(rows.pop((one[key].item(),)), one)

    if groups.count == 1 or groups.beside is None:
        about = groups.tasks if groups.beside is None else groups.tasks.join(to_polars(groups.beside), key, "left")
        return Tasks(session, groups.count if groups.count > 1 else None, lambda task: run(about.filter(task=task)))
    tasks = session.spark.range(0, groups.count, 1, groups.count).toDF("task")
    return Mapped(_beside(tasks.join(F.broadcast(to_spark(session.spark, groups.tasks)), "task", "inner"), groups), run)


def shuffled(rows: DataFrame, key: str, step: GroupStep, groups: Groups | None = None) -> Mapped:
    """Rows cross the shuffle packed. Without `groups`, Spark shares out the work."""

    def packed(batch: pl.DataFrame) -> Iterator[pl.DataFrame]:
        yield parts.of(
            [{key: name, "body": pack(own)} for (name,), own in batch.partition_by(key, as_dict=True).items()]
        )

    def run(about: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for one in about.iter_slices(1):
            yield from step(unpack(one["bodies"].explode()), one.drop("bodies"))

    parts = Table("parts", "some of a group's rows", (Column(key, "string", ""), Column("body", "binary", "")))
    loose, bodies = map_batches(rows, packed, parts), F.collect_list("body").alias("bodies")
    if groups is None:
        return Mapped(loose.groupBy(key).agg(bodies), run)
    placed = loose.join(F.broadcast(to_spark(rows.sparkSession, groups.tasks)), key, "inner")
    whole = placed.repartition(groups.count, "task").groupBy(*groups.tasks.columns).agg(bodies)
    return Mapped(_beside(whole.sortWithinPartitions(key), groups), run)


def _beside(about: DataFrame, groups: Groups) -> DataFrame:
    return about if groups.beside is None else about.join(F.broadcast(groups.beside), groups.key, "left")
