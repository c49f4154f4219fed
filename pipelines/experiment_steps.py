"""One run of an experiment: its selection, then each step, with every table written before the next is made."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any

import polars as pl

from ..conf.errors import AcrelakeError
from ..experiment_templates import Run, Step, Template
from ..experiment_templates.lookup import blaming
from ..gold.platform_tables import EXPERIMENT_COMPARISON
from ..registry import changes
from ..registry.experiments import Experiment, Registration
from ..registry.results import result_table
from ..storage.store import Store
from ..storage.tables import Among, Table
from .experiments import own_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TIMES = ("day", "hour_start", "started_at")


def table_names(experiment: Experiment, template: Template) -> list[str]:
    tables = ["design"] * bool(experiment.attachments) + ["bronze", *template.steps]
    return [f"{experiment.schema_name}.{name}" for name in tables]


def selected(store: Store, table: Table, experiment: Experiment) -> DataFrame:
    """The experiment's rows of a table. Slices say which files to open; the rows' own columns decide."""
    from pyspark.sql import functions as F

    assert table.slices
    scope = None
    if table.key in table.slices.by:
        picked = changes.slices(store, table).filter(experiment.picks(table.slices.by))
        scope = Among(str(table.key), set(picked[str(table.key)]))
    rows = store.frame(table, scope)  # This waits for Spark, without which there are no Columns.
    tests = [F.expr(table.slices.where)]
    for name, values in experiment.wanted(table.names).items():
        listed = F.col(name).isin([value for value in values if value is not None])
        tests.append(listed | F.col(name).isNull() if None in values else listed)
    if (period := experiment.select.period) and (time := next((name for name in _TIMES if name in table.names), None)):
        utc_day = F.date_from_unix_date(F.floor(F.unix_seconds(time) / 86_400).cast("int"))
        tests.append((F.col(time) if time == "day" else utc_day).between(*period))
    return rows.where(reduce(and_, tests))


def write_tables(store: Store, each: Registration, template: Template, run: Run, read: dict[str, DataFrame]) -> None:
    """`read` holds its selection of the template's source and of each table that it consults."""
    schema, limit = each.experiment.schema_name, run.settings.experiments.driver_rows
    tables = _Tables(store, schema, {name: read[name] for name in template.consults})
    if each.experiment.attachments:
        tables.write("design", run.design)
    tables.write("bronze", read[template.source])
    before, files = "bronze", own_files(each)
    for name, function in template.steps.items():
        step = function if isinstance(function, Step) else Step(function)
        if (source := step.reads or before) not in tables.written:
            raise AcrelakeError(f"The step `{name}` reads `{source}`, which no earlier step makes.")
        rows = tables[source] if step.frame == "spark" else _on_driver(store, f"{schema}.{source}", limit)
        with blaming(files, f"The step `{name}`"):
            made = step(rows.to_pandas() if step.frame == "pandas" else rows, replace(run, tables=tables))  # pyright: ignore
            tables.write(name, made)
        if step.schema is not None:
            _meet(_on_driver(store, f"{schema}.{name}", limit), step.schema, name)
        before = name


def headline(store: Store, experiment: Experiment, template: Template, run: Run) -> pl.DataFrame:
    """Its rows of `gold.experiment_comparison`. A replaced step may give a Gold that the template cannot sum up."""
    if template.headline is None:
        return EXPERIMENT_COMPARISON.of([])
    try:
        rows = template.headline(
            _on_driver(store, f"{experiment.schema_name}.gold", run.settings.experiments.driver_rows)
        )
    except pl.exceptions.ColumnNotFoundError:
        if not experiment.steps:
            raise
        return EXPERIMENT_COMPARISON.of([])
    if "mean" not in rows.columns:
        return EXPERIMENT_COMPARISON.of([])
    rows = EXPERIMENT_COMPARISON.conform(rows)
    control = pl.col("mean").filter(pl.col("treatment") == pl.col("control")).first().over("outcome", "unit")
    return rows.with_columns(
        experiment_id=pl.lit(experiment.id),
        template=pl.lit(template.name),
        effect_pct=pl.when(control > 0).then(100 * pl.col("effect") / control),
    )


class _Tables(Mapping[str, "DataFrame"]):
    """What a step may look at. A table is opened only if it does."""

    def __init__(self, store: Store, schema: str, consulted: dict[str, DataFrame]) -> None:
        self._store, self._schema, self._consulted = store, schema, consulted
        self.written: list[str] = []

    def __getitem__(self, name: str) -> DataFrame:
        own = result_table(f"{self._schema}.{name}")
        return self._store.frame(own) if name in self.written else self._consulted[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._consulted, *self.written])

    def __len__(self) -> int:
        return len(self._consulted) + len(self.written)

    def write(self, name: str, rows: Any) -> None:
        self._store.replace(result_table(f"{self._schema}.{name}"), _storable(self._store, rows, name), None)
        self.written.append(name)


def _storable(store: Store, rows: Any, name: str) -> DataFrame:
    """A Spark frame of types that every Delta reader takes."""
    import pandas as pd
    from pyspark.sql import DataFrame

    from ..storage.frames import st, to_spark

    if isinstance(rows, pd.DataFrame):
        rows = rows.to_crs("EPSG:4326") if getattr(type(rows), "crs", None) and rows.crs else rows
        rows = rows.to_wkb() if hasattr(type(rows), "to_wkb") else rows  # pyright: ignore
        rows = pl.from_pandas(rows.reset_index() if any(rows.index.names) else rows)  # pyright: ignore
    if isinstance(rows, pl.DataFrame):
        kinds = pl.selectors
        rows = rows.with_columns(
            kinds.unsigned_integer().cast(pl.Int64),
            kinds.by_dtype(pl.Null, pl.Categorical, pl.Enum).cast(pl.String),
            kinds.datetime(time_zone=None).dt.replace_time_zone("UTC"),
        )
        rows = to_spark(store.session.spark, rows).coalesce(1)
    if not isinstance(rows, DataFrame):
        raise AcrelakeError(
            f"The step `{name}` returned {type(rows).__name__}; return a Spark, pandas or Polars frame."
        )
    if twice := [
        column for column in rows.columns if [each.lower() for each in rows.columns].count(column.lower()) > 1
    ]:
        raise AcrelakeError(f"The step `{name}` gave two columns named `{twice[0]}`; rename or drop one.")
    plain = {"void": "string", "timestamp_ntz": "timestamp"}
    casts = {column: rows[column].cast(plain[kind]) for column, kind in rows.dtypes if kind in plain}
    casts |= {column: st("AsBinary", rows[column]) for column, kind in rows.dtypes if kind in ("udt", "geometry")}
    return rows.withColumns(casts) if casts else rows


def _on_driver(store: Store, name: str, limit: int) -> pl.DataFrame:
    rows = store.sql(f"SELECT * FROM {name} LIMIT {limit + 1}", [result_table(name)])
    if rows.height > limit:
        raise AcrelakeError(
            f"{name} has over {limit:,} rows, too many for pandas, Polars or a schema; sum it up in a Spark step"
            " first, or raise `experiments.driver_rows`."
        )
    return rows


def _meet(rows: pl.DataFrame, schema: Any, name: str) -> None:
    from pandera.errors import SchemaErrors

    schema = schema.to_schema() if isinstance(schema, type) else schema
    library = {"pandas": rows.to_pandas, "polars": lambda: rows}
    made_for = next(
        (each for each in library if any(f".{each}." in kind.__module__ for kind in type(schema).mro())), None
    )
    if made_for is None:  # pandera's PySpark schemas do not raise.
        raise AcrelakeError(f"The schema of the step `{name}` must come from pandera.pandas or pandera.polars.")
    try:
        schema.validate(library[made_for](), lazy=True)
    except SchemaErrors as error:
        faults = "; ".join(" ".join(str(each).split())[:150] for each in error.schema_errors[:3])
        raise AcrelakeError(f"The output of the step `{name}` breaks its schema: {faults}.") from None
