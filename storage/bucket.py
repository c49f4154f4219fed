"""A lake in an object store: a folder lake's layout and commits, under a URL.

Arrow functions read and write its files, on the driver and the executors alike. The JVM never opens one, so it needs
neither a cloud's Hadoop connector nor credentials.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import polars as pl

from .delta_lake import HOUSEKEEPING, DeltaLake
from .lease import Lease
from .objects import ObjectPath
from .parquet import Written, scan, write_arrow
from .session import Session
from .store import FORMAT
from .tables import Table

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame

_LEASE_S = 120


class ObjectBoard:
    """Claims as small objects. All three clouds list an object as soon as it is written."""

    def __init__(self, folder: ObjectPath) -> None:
        self._folder = folder

    def post(self, claim: str, text: str) -> None:
        (self._folder / claim).write_bytes(text.encode())

    def withdraw(self, claim: str) -> None:
        (self._folder / claim).unlink()

    def claims(self) -> dict[str, str]:
        found = {}
        for each in self._folder.below():
            with suppress(FileNotFoundError):
                found[each.name] = each.read_bytes().decode()
        return found


class BucketStore(DeltaLake[ObjectPath]):
    def __init__(self, root: ObjectPath, session: Session) -> None:
        super().__init__(root, session)
        self._lease = Lease(ObjectBoard(root / HOUSEKEEPING / "writers"), self.location, _LEASE_S)

    @contextmanager
    def writing(self, part: str | None = None) -> Iterator[None]:
        with self._lease.holding() as outermost:
            if outermost and not self.exists():
                self._stamp.write_bytes(str(FORMAT).encode())
            yield

    def _check_lock(self) -> None:
        self._lease.check()

    def _remove(self, folder: ObjectPath) -> None:
        for each in folder.below():
            each.unlink()

    def _read(self, table: Table, files: list[str]) -> DataFrame:
        from pyspark.sql.pandas.types import to_arrow_schema

        from .frames import to_spark

        struct = self._struct(table)
        schema = to_arrow_schema(struct)

        def read(batches: Any) -> Iterator[pa.RecordBatch]:
            for file in (file for batch in batches for file in batch["file"].to_pylist()):
                rows = scan(table, [file]).collect().to_arrow(compat_level=pl.CompatLevel.oldest())
                yield from rows.select(schema.names).cast(schema).to_batches()

        return to_spark(self.session.spark, pl.DataFrame({"file": files}, {"file": pl.String})).mapInArrow(read, struct)

    def _write_frame(self, table: Table, rows: DataFrame, folder: ObjectPath) -> list[Written]:
        from .frames import written_by_executors

        return written_by_executors(rows, lambda batches: write_arrow(table, batches, folder))
