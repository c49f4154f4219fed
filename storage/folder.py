"""A lake in a folder. `_acrelake` holds the lock and Spark's log."""

from __future__ import annotations

import logging
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from ..conf.durable import make_folder, replacing
from ..conf.errors import DISK_FULL, AcrelakeError, is_disk_full
from .delta_lake import HOUSEKEEPING, SETTINGS, DeltaLake
from .parquet import Written, describe
from .session import Session
from .store import FORMAT, Tidied
from .syncing import after_any_kill
from .tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)

_STAGING = "_staging-"


class FolderStore(DeltaLake[Path]):
    def __init__(self, root: Path, session: Session) -> None:
        super().__init__(root, session)
        self._lock = FileLock(root / HOUSEKEEPING / "writer.lock")

    @contextmanager
    def writing(self, part: str | None = None) -> Iterator[None]:
        try:
            make_folder(self._stamp.parent)
            self._lock.acquire(timeout=0)
        except Timeout:
            log.warning("Another command is writing to %s; waiting for it to finish", self.root)
            self._lock.acquire()
        except OSError as error:
            raise AcrelakeError(f"Cannot write a lake at {self.root} ({error.strerror}); choose another.") from None
        try:
            if not self.exists():
                _write_whole(self._stamp, str(FORMAT))
            outermost = self._lock.lock_counter == 1
            with after_any_kill(self._stamp.with_name("unfinished.lock")) if outermost else nullcontext():
                yield
        except Exception as error:
            if isinstance(error, AcrelakeError) or not is_disk_full(error):
                raise
            advice = "nothing is lost, so make room and run this again"
            raise AcrelakeError(f"Cannot write to {self.root} ({DISK_FULL}); {advice}.") from error
        finally:
            self._lock.release()

    def tidy(self, table: Table, retention: timedelta) -> Tidied:
        abandoned = 0
        for staging in list(self._folder(table).glob(f"{_STAGING}*")):
            abandoned += len(list(staging.rglob("*.parquet")))
            shutil.rmtree(staging)
        tidied = super().tidy(table, retention)
        return replace(tidied, removed=(tidied.removed or 0) + abandoned)

    def keep_settings(self, text: str) -> None:
        _write_whole(self.root / SETTINGS, text)

    def _check_lock(self) -> None:
        """A file lock lasts as long as its process."""

    def _remove(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)

    def _read(self, table: Table, files: list[str]) -> DataFrame:
        literal = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", file) for file in files]  # Spark takes paths for patterns.
        return self.session.spark.read.schema(self._struct(table)).parquet(*literal)

    def _write_frame(self, table: Table, rows: DataFrame, folder: Path) -> list[Written]:
        from pyarrow.parquet import read_metadata

        staging = folder / f"{_STAGING}{uuid.uuid4()}"
        try:
            rows.write.option("maxRecordsPerFile", table.rows_per_file).parquet(str(staging), compression="zstd")
            footers = {file: read_metadata(file) for file in sorted(staging.glob("part-*.parquet"))}
            return [
                describe(table, file.name, file.rename(folder / file.name).stat().st_size, footer)
                for file, footer in footers.items()
                if footer.num_rows
            ]
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _write_whole(file: Path, text: str) -> None:
    with replacing(file, mode=0o666) as stream:
        stream.write(text.encode())
