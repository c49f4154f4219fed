"""A table's rows to and from Parquet files, with Arrow. The driver and the executors both use this."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from .tables import After, Scope, Table

_FILE_BYTES = 128 << 20
_GROUP_BYTES = 16 << 20  # A reader that wants one payload must decompress its whole row group.


def matches(scope: Scope) -> pl.Expr:
    if scope is None:
        return pl.lit(True)
    column = pl.col(scope.column)
    return column > scope.value if isinstance(scope, After) else column.is_in(list(scope.values)).fill_null(False)


def scan(table: Table, files: Sequence[str], file_column: str | None = None) -> pl.LazyFrame:
    if not files:
        return pl.LazyFrame(schema={**table.schema, **({file_column: pl.String} if file_column else {})})
    return pl.scan_parquet(
        list(files),
        schema=table.schema or None,
        glob=False,
        hive_partitioning=False,
        missing_columns="insert",
        extra_columns="ignore",
        include_file_paths=file_column,
    )


def read_each(
    table: Table, files: Iterable[str], where: pl.Expr, columns: Sequence[str] | None = None
) -> Iterator[pl.DataFrame]:
    """A file at a time, so that memory does not grow with the table."""
    for file in files:
        yield scan(table, [file]).filter(where).select(columns or "*").collect()


def write(table: Table, batches: Iterable[pl.DataFrame], folder: Path) -> Iterator[Path]:
    """Gather batches into files of about the table's size. They are no part of it until they are committed."""
    waiting, rows, size = [], 0, 0
    for batch in batches:
        waiting.append(table.conform(batch))
        rows, size = rows + batch.height, size + batch.estimated_size()
        if rows >= table.rows_per_file or size >= _FILE_BYTES:
            yield _write_file(table, pl.concat(waiting), folder)
            waiting, rows, size = [], 0, 0
    if rows:
        yield _write_file(table, pl.concat(waiting), folder)


def _write_file(table: Table, rows: pl.DataFrame, folder: Path) -> Path:
    from pyarrow.parquet import write_table

    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"part-{uuid.uuid4()}.parquet"
    repeating = [name for name, kind in table.schema.items() if kind in (pl.String, pl.Date)]
    write_table(
        rows.to_arrow(compat_level=pl.CompatLevel.oldest()),
        file,
        row_group_size=max(1, int(rows.height * _GROUP_BYTES / max(1, rows.estimated_size()))),
        compression="zstd",
        use_dictionary=repeating,  # pyright: ignore[reportArgumentType]
        write_statistics=list(table.lookups),  # pyright: ignore[reportArgumentType]
        store_schema=False,
    )
    return file
