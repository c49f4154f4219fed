"""A lake in a folder: `<schema>/<table>` are Delta tables, and `_acrelake` holds the lock and Spark's log."""

from __future__ import annotations

import json
import logging
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from filelock import FileLock, Timeout
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

from ..conf.errors import AcrelakeError
from .delta_files import DeltaFiles
from .parquet import matches, read_each, scan, write
from .query import answer
from .session import Session
from .store import Mapped, Step
from .tables import Among, Column, Scope, Table, View

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

HOUSEKEEPING = "_acrelake"
FORMAT = 1

_FILES = Table("files", "a file to read", (Column("file", "string", "Its path"),))

_patiently: Callable[[Any], Any] = retry(
    retry=retry_if_exception(lambda error: isinstance(error, OSError) and not isinstance(error, PermissionError)),
    stop=stop_after_attempt(3),
    wait=wait_random_exponential(0.2),
    reraise=True,
)


class FolderStore:
    """See `Store` for what each method promises."""

    def __init__(self, root: Path, session: Session) -> None:
        self.root, self.session = root, session
        self.location = str(root)
        self._stamp = root / HOUSEKEEPING / "format"
        self._lock = FileLock(root / HOUSEKEEPING / "writer.lock")
        self._tables: dict[str, DeltaFiles] = {}
        if self.exists() and int(self._stamp.read_text() or FORMAT) > FORMAT:
            raise AcrelakeError(f"The lake at {root} was written by a newer Acrelake; upgrade to open it.")

    def exists(self) -> bool:
        return self._stamp.exists()

    def has(self, table: Table) -> bool:
        return self._files(table).latest() is not None

    def version(self, table: Table) -> int | None:
        return delta.version() if (delta := self._files(table).latest()) else None

    def restore(self, table: Table, version: int | None) -> None:
        files = self._files(table)
        if version is None:
            shutil.rmtree(files.folder, ignore_errors=True)
            del self._tables[table.name]
        elif (delta := files.latest()) and delta.version() != version:
            delta.restore(version)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            self._stamp.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            log.warning("Another command is writing to %s; waiting for it to finish", self.root)
            self._lock.acquire()
        except OSError as error:
            raise AcrelakeError(f"Cannot write a lake at {self.root} ({error.strerror}); choose another.") from None
        try:
            if not self.exists():
                self._stamp.write_text(str(FORMAT))
            yield
        finally:
            self._lock.release()

    @_patiently
    def rows(self, table: Table, scope: Scope = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        return scan(table, self._holding(table, scope)).filter(matches(scope)).select(columns or "*").collect()

    def highest(self, table: Table, column: str) -> int:
        listing = self._files(table).listing()
        known = listing.get_column(f"max.{column}", default=pl.Series([None]))
        values = self.rows(table, columns=[column])[column] if known.has_nulls() else known
        return values.to_frame().max().item() or 0

    def frame(self, table: Table | View, scope: Scope = None) -> DataFrame:
        from .frames import within

        if isinstance(table, View):
            query, frames = table.sql, {each.name.replace(".", "_"): self.frame(each) for each in table.tables}
            for each in table.tables:
                query = query.replace(each.name, "{" + each.name.replace(".", "_") + "}")
            return within(self.session.spark.sql(query, None, **frames), scope)
        return within(self._read(table, self._holding(table, scope)), scope)

    def map_rows(self, table: Table, scope: Scope, columns: Sequence[str], step: Step) -> Mapped:
        from .frames import to_spark

        def read(files: pl.DataFrame) -> Iterator[pl.DataFrame]:
            for rows in read_each(table, files["file"], matches(scope), columns):
                yield from step(rows)

        files = pl.DataFrame({"file": self._holding(table, scope)}, schema=_FILES.schema)
        return Mapped(to_spark(self.session.spark, files), read)

    def summarise(self, table: Table, scope: Scope, step: Step, output: Table) -> pl.DataFrame:
        batches = read_each(table, self._holding(table, scope), matches(scope))
        return pl.concat([output.of([]), *(output.conform(rows) for batch in batches for rows in step(batch))])

    def sql(self, query: str, relations: Sequence[Table | View]) -> pl.DataFrame:
        with tempfile.TemporaryDirectory() as scratch:
            # A table that nothing has written yet is stood in for, since reading must not change the lake.
            return answer(
                query,
                relations,
                lambda table: (
                    self._files(table).latest() or DeltaFiles(table, Path(scratch, table.name)).create(table.struct)
                ),
            )

    def stream(self, query: str, relations: Sequence[Table | View]) -> Iterator[pl.DataFrame]:
        yield self.sql(query, relations)

    def append(self, table: Table, rows: pl.DataFrame) -> None:
        self._files(table).commit(table.struct, self._write(table, rows)[1], [])

    def replace(self, table: Table, rows: pl.DataFrame | DataFrame | Mapped, scope: Among | None) -> None:
        files = self._files(table)
        touched = files.holding(scope)
        shared = touched.filter(pl.col("in_scope").ne_missing(pl.col("num_records")))["file"]
        struct, added = self._write(table, rows)
        added += write(table, read_each(table, shared, ~matches(scope)), files.folder)
        files.commit(struct, added, None if scope is None else touched["path"].to_list())

    def _holding(self, table: Table, scope: Scope) -> list[str]:
        return self._files(table).holding(scope)["file"].to_list()

    def _files(self, table: Table) -> DeltaFiles:
        files = DeltaFiles(table, self.root.joinpath(*table.name.split(".")))
        return self._tables.setdefault(table.name, files) if table.version is None else files

    def _struct(self, table: Table) -> Any:
        from pyspark.sql.types import StructType

        delta = None if table.columns else self._files(table).latest()
        return StructType.fromJson(json.loads(delta.schema().to_json()) if delta else table.struct)

    def _read(self, table: Table, files: list[str]) -> DataFrame:
        literal = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", file) for file in files]  # Spark takes paths for patterns.
        return self.session.spark.read.schema(self._struct(table)).parquet(*literal)

    @_patiently
    def _write(self, table: Table, rows: pl.DataFrame | DataFrame | Mapped) -> tuple[dict[str, Any], list[Path]]:
        """The rows' schema, and their files."""
        folder = self._files(table).folder
        if isinstance(rows, pl.DataFrame):
            return table.struct, list(write(table, rows.iter_slices(table.rows_per_file), folder))
        if isinstance(rows, Mapped):
            return table.struct, _write_on_executors(table, rows, folder)
        staging = folder / f"_staging-{uuid.uuid4()}"
        try:
            conformed = rows.to(self._struct(table)) if table.columns else rows
            conformed.write.option("maxRecordsPerFile", table.rows_per_file).parquet(str(staging), compression="zstd")
            added = [file.rename(folder / file.name) for file in sorted(staging.glob("part-*.parquet"))]
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        return table.struct if table.columns else rows.schema.toNullable().jsonValue(), added


def _write_on_executors(table: Table, rows: Mapped, folder: Path) -> list[Path]:
    """Handing Arrow batches back to the JVM to write costs four times as much as making them."""
    import pyarrow as pa

    step = rows.step

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        made = (each for batch in batches for each in step(pl.DataFrame(batch)))
        yield pa.record_batch({"file": pa.array(map(str, write(table, made, folder)), pa.string())})

    return [Path(row.file) for row in rows.frame.mapInArrow(run, "file string").collect()]
