"""Between Spark DataFrames and the Polars frames that Arrow functions work on."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import polars as pl
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from .parquet import Written
from .store import Step
from .tables import After, Scope, Table, View

_LITERALS = 200  # Past this, a join is cheaper than sending each value to the JVM.


def struct_of(table: Table) -> StructType:
    return StructType.fromJson(table.struct)


def to_spark(spark: SparkSession, rows: pl.DataFrame) -> DataFrame:
    return spark.createDataFrame(rows.to_arrow(compat_level=pl.CompatLevel.oldest()))


def to_polars(frame: DataFrame) -> pl.DataFrame:
    return cast(pl.DataFrame, pl.from_arrow(frame.toArrow()))


def within(frame: DataFrame, scope: Scope) -> DataFrame:
    if scope is None:
        return frame
    if isinstance(scope, After):
        return frame.where(F.col(scope.column) > scope.value)
    if len(scope.values) <= _LITERALS:
        return frame.where(F.col(scope.column).isin(list(scope.values)))
    values = to_spark(frame.sparkSession, pl.DataFrame({scope.column: list(scope.values)}))
    return frame.join(F.broadcast(values), scope.column, "semi").select(frame.columns)


def view_frame(spark: SparkSession, view: View, frame_of: Callable[[Table], DataFrame]) -> DataFrame:
    query = view.spark_sql or view.sql
    for each in view.tables:
        query = query.replace(each.name, "{" + each.name.replace(".", "_") + "}")
    return spark.sql(query, None, **{each.name.replace(".", "_"): frame_of(each) for each in view.tables})


def map_batches(frame: DataFrame, step: Step, output: Table) -> DataFrame:
    """Run an Arrow function on the executors, a batch at a time."""
    struct = struct_of(output)
    schema = to_arrow_schema(struct)

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for rows in step(cast(pl.DataFrame, pl.from_arrow(batch))):
                arrow = output.conform(rows).to_arrow(compat_level=pl.CompatLevel.oldest())
                yield from arrow.cast(schema).to_batches()

    return frame.mapInArrow(run, struct)


def written_by_executors(
    frame: DataFrame, write: Callable[[Iterable[pa.RecordBatch]], Iterable[Written]]
) -> list[Written]:
    """Have each task write its own rows."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for file in write(batches):
            yield pa.RecordBatch.from_pylist([file._asdict()])

    return [Written(*row) for row in frame.mapInArrow(run, "name string, size long, stats string").collect()]


def st(function: str, *arguments: Any) -> Column:
    """A Sedona function by its name after `ST_`. A string names a column."""
    columns = [value if isinstance(value, str | Column) else F.lit(value) for value in arguments]
    return F.call_function(f"ST_{function}", *columns)
