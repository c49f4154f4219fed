"""What a folder and an object store share: `<schema>/<table>` are Delta tables that delta-rs lists and commits."""

from __future__ import annotations

import json
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import polars as pl
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

from .delta_files import DeltaFiles
from .objects import ObjectPath, Place
from .parquet import Written, matches, may_hold, read_each, scan, side_by_side, write
from .query import answer
from .session import Session
from .store import Groups, GroupStep, Mapped, Rows, Step, Tasks, Tidied, check_format, in_even_runs
from .tables import Among, Scope, Table, View

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

HOUSEKEEPING = "_acrelake"
SETTINGS = "acrelake.yml"
FEW_BYTES = 6 << 20
"""Of Parquet: about 300,000 JSON events."""
_ONE_TASK_BYTES, _TASK_BYTES = 1 << 20, 128 << 20
_BYTES = pl.col("size_bytes") * pl.col("in_scope") / pl.col("num_records")
"""About how many a file's rows in scope take."""

P = TypeVar("P", Path, ObjectPath)

_patiently: Callable[[Any], Any] = retry(
    retry=retry_if_exception(lambda error: isinstance(error, OSError) and not isinstance(error, PermissionError)),
    stop=stop_after_attempt(3),
    wait=wait_random_exponential(0.2),
    reraise=True,
)


def is_lake(root: Place) -> bool:
    """See `Store.exists`."""
    if found := (stamp := root / HOUSEKEEPING / "format").exists():
        check_format(stamp.read_bytes().decode(errors="replace"), str(root))
    return found


class DeltaLake(ABC, Generic[P]):
    """See `Store` for what each method promises."""

    def __init__(self, root: P, session: Session) -> None:
        self.root: P = root
        self.session, self.location = session, str(root)
        self._stamp: P = root / HOUSEKEEPING / "format"
        self._tables: dict[str, DeltaFiles] = {}
        self.exists()

    def exists(self) -> bool:
        return is_lake(self.root)

    def has(self, table: Table) -> bool:
        return self._files(table).latest() is not None

    def version(self, table: Table) -> int | None:
        return delta.version() if (delta := self._files(table).latest()) else None

    def restore(self, table: Table, version: int | None) -> None:
        files = self._files(table)
        self._check_lock()
        if version is None:
            self._remove(self._folder(table))
            del self._tables[table.name]
        else:
            files.restore(version)

    def turn(self) -> AbstractContextManager[None]:
        return nullcontext()  # Every writer has the whole lake.

    @_patiently
    def rows(self, table: Table, scope: Scope = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return scan(table, self._holding(table, scope)).filter(matches(scope)).select(columns or "*").collect()

    def highest(self, table: Table, column: str) -> int:
        listing = self._files(table).listing()
        known = listing.get_column(f"max.{column}", default=pl.Series([None]))
        values = self.rows(table, columns=[column])[column] if known.has_nulls() else known
        return values.to_frame().max().item() or 0

    def frame(self, table: Table | View, scope: Scope = None) -> DataFrame:
        from .frames import view_frame, within

        if isinstance(table, View):
            return within(view_frame(self.session.spark, table, self.frame), scope)
        files = self._files(table).holding(scope)
        rows = within(self._read(table, files["file"].to_list()), scope)
        return rows.coalesce(1) if _size(files) < _ONE_TASK_BYTES else rows  # One partition needs no shuffle.

    def map_rows(self, table: Table, scope: Scope, columns: Sequence[str], step: Step) -> Tasks:
        def read(task: int) -> Iterator[pl.DataFrame]:
            for file, first, rows in runs.filter(task=task).select("file", "first", "rows").iter_rows():
                yield from step(scan(table, [file]).slice(first, rows).filter(matches(scope)).select(columns).collect())

        files = self._files(table).holding(scope)
        count = None if _size(files) < FEW_BYTES else self.session.tasks_for(_size(files), _TASK_BYTES)
        runs = _shared_out(files, count or 1)
        return Tasks(self.session, count, read)

    def map_groups(self, table: Table, groups: Groups, columns: Sequence[str], step: GroupStep) -> Mapped | Tasks:
        from .grouping import fetched

        key, files = groups.key, self._files(table).holding(groups.scope)

        def fetch(keys: list[str]) -> pl.DataFrame:
            scope = Among(key, keys)
            rows = scan(table, may_hold(files, scope)["file"].to_list()).filter(matches(scope))
            return rows.select(*dict.fromkeys([key, *columns])).collect()

        return fetched(self.session, groups, fetch, step)

    def summarise(
        self, table: Table, scope: Scope, step: Step, output: Table, columns: Sequence[str] | None = None
    ) -> pl.DataFrame:
        def summary(file: str) -> list[pl.DataFrame]:
            (batch,) = read_each(table, [file], matches(scope), columns)
            return [output.conform(rows) for rows in step(batch)]

        return pl.concat([output.of([]), *chain.from_iterable(side_by_side(summary, self._holding(table, scope)))])

    def sql(self, query: str, relations: Sequence[Table | View]) -> pl.DataFrame:
        return pl.concat(self.stream(query, relations))

    def stream(self, query: str, relations: Sequence[Table | View]) -> Iterator[pl.DataFrame]:
        with tempfile.TemporaryDirectory() as scratch:
            # A table that nothing has written yet is stood in for, since reading must not change the lake.
            yield from answer(
                query,
                relations,
                lambda table: (
                    self._files(table).latest() or DeltaFiles(table, Path(scratch, table.name)).create(table.struct)
                ),
            )

    def append(self, table: Table, rows: pl.DataFrame) -> None:
        struct, added = self._write(table, rows)
        self._check_lock()
        self._files(table).commit(struct, added, [])

    def replace(self, table: Table, rows: Rows, scope: Among | None) -> None:
        files = self._files(table)
        touched = files.holding(scope)
        shared = touched.filter(pl.col("in_scope").ne_missing(pl.col("num_records")))["file"]
        with ThreadPoolExecutor(1) as beside:  # The rows that stay are copied while Spark plans the new ones.
            staying = beside.submit(list, write(table, read_each(table, shared, ~matches(scope)), files.folder))
            struct, added = self._write(table, rows)
        added += staying.result()
        self._check_lock()
        files.commit(struct, added, None if scope is None else touched["path"].to_list())

    def tidy(self, table: Table, retention: timedelta) -> Tidied:
        self._check_lock()
        return self._files(table).tidy(retention)

    def grant(self, schema: str, readers: Collection[str]) -> bool:
        return False

    def keep_settings(self, text: str) -> None:
        (self.root / SETTINGS).write_bytes(text.encode())

    @abstractmethod
    def _check_lock(self) -> None:
        """Fail if the writer's lock has been lost."""

    @abstractmethod
    def _remove(self, folder: P) -> None: ...

    @abstractmethod
    def _read(self, table: Table, files: list[str]) -> DataFrame: ...

    @abstractmethod
    def _write_frame(self, table: Table, rows: DataFrame, folder: P) -> list[Written]: ...

    def _holding(self, table: Table, scope: Scope) -> list[str]:
        return self._files(table).holding(scope)["file"].to_list()

    def _folder(self, table: Table) -> P:
        return self.root / table.name.replace(".", "/")

    def _files(self, table: Table) -> DeltaFiles:
        files = DeltaFiles(table, self._folder(table))
        return self._tables.setdefault(table.name, files) if table.version is None else files

    def _struct(self, table: Table) -> Any:
        from pyspark.sql.types import StructType

        delta = None if table.columns else self._files(table).latest()
        return StructType.fromJson(json.loads(delta.schema().to_json()) if delta else table.struct)

    @_patiently
    def _write(self, table: Table, rows: Rows) -> tuple[dict[str, Any], list[Written]]:
        """The rows' schema, and their files."""
        folder = self._folder(table)
        if isinstance(rows, pl.DataFrame):
            return table.struct, list(write(table, rows.iter_slices(table.rows_per_file), folder))
        if isinstance(rows, Tasks):
            return table.struct, _write_tasks(table, rows, folder)
        if isinstance(rows, Mapped):
            return table.struct, _write_mapped(table, rows, folder)
        if table.columns:
            return table.struct, self._write_frame(table, rows.to(self._struct(table)), folder)
        return rows.schema.toNullable().jsonValue(), self._write_frame(table, rows, folder)


def _size(files: pl.DataFrame) -> float:
    return files.select(_BYTES.sum()).item()


def _shared_out(files: pl.DataFrame, tasks: int) -> pl.DataFrame:
    """Runs of `rows` in a `file` from its `first`, each for a `task`. Files are cut only if they are too few."""
    cuts = 1 if tasks == 1 else -(-4 * tasks // files.height)
    first, end = (pl.col("num_records") * (pl.col("cut") + step) // cuts for step in (0, 1))
    runs = files.join(pl.DataFrame({"cut": range(cuts)}), how="cross").with_columns(first=first, rows=end - first)
    size = _BYTES * pl.col("rows") / pl.col("num_records")
    return runs.filter(pl.col("rows") > 0).select("file", "first", "rows", task=in_even_runs(size, tasks))


def _write_tasks(table: Table, rows: Tasks, folder: Place) -> list[Written]:
    batches = rows.batches
    if rows.count is None:
        return list(write(table, batches(0), folder))
    numbers = rows.session.context.parallelize(range(rows.count), rows.count)
    return numbers.flatMap(lambda task: write(table, batches(task), folder)).collect()


def _write_mapped(table: Table, rows: Mapped, folder: Place) -> list[Written]:
    """Handing Arrow batches back to the JVM to write costs four times as much as making them."""
    from .frames import written_by_executors

    step = rows.step
    return written_by_executors(
        rows.frame,
        lambda batches: write(table, (each for batch in batches for each in step(pl.DataFrame(batch))), folder),
    )
