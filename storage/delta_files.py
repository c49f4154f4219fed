"""One Delta table on a file system, as the Parquet files that make it up.

Spark takes seconds to open a Delta log and delta-rs takes milliseconds. So on a folder lake delta-rs lists and commits
the files, and Spark or Polars reads and writes them.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction, RemoveAction

from ..conf.errors import AcrelakeError
from .parquet import matches, scan
from .tables import After, Scope, Table

_SMALL_FILE = 1 << 20
_SMALL_FILES_KEPT = 32


class DeltaFiles:
    def __init__(self, table: Table, folder: Path) -> None:
        self.table, self.folder = table, folder
        self._delta: DeltaTable | None = None

    def latest(self) -> DeltaTable | None:
        """The table's newest version unless it is pinned to another; None before its first."""
        if self._delta and self.table.version is None:
            self._delta.update_incremental()
        elif not self._delta and self.folder.exists() and DeltaTable.is_deltatable(str(self.folder)):
            self._delta = DeltaTable(self.folder, self.table.version)
        if self._delta and self._delta.protocol().min_reader_version > 1:
            raise AcrelakeError(
                f"Another tool turned on Delta features for {self.table.name} that Acrelake does not read; drop them"
                " with ALTER TABLE ... DROP FEATURE."
            )
        return self._delta

    def create(self, struct: dict[str, Any]) -> DeltaTable:
        """The table, made if it is absent and given any column that it lacks."""
        schema = Schema.from_json(json.dumps(struct))
        if delta := self.latest():
            known = {field.name for field in delta.schema().fields}
            if added := [field for field in schema.fields if self.table.columns and field.name not in known]:
                delta.alter.add_columns(added)
            return delta
        properties = {"delta.appendOnly": str(self.table.append_only).lower(), "delta.checkpointInterval": "10"}
        if self.table.lookups:
            properties["delta.dataSkippingStatsColumns"] = ",".join(self.table.lookups)
        self._delta = DeltaTable.create(self.folder, schema, description=self.table.grain, configuration=properties)
        return self._delta

    def listing(self) -> pl.DataFrame:
        """A row per file: its `path` in the table, its `file` on disk, and its statistics."""
        delta = self.latest()
        files = pl.DataFrame(delta.get_add_actions(flatten=True)) if delta else pl.DataFrame()
        if files.is_empty():
            return pl.DataFrame(schema={"path": pl.String, "file": pl.String, "size_bytes": int, "num_records": int})
        return files.with_columns(file=pl.Series([str(self.folder / unquote(path)) for path in files["path"]]))

    def holding(self, scope: Scope) -> pl.DataFrame:
        """The files with rows in a scope, and how many (`in_scope`) each has."""
        files = self.listing()
        if scope is None:
            return files.with_columns(in_scope="num_records")
        low, high = f"min.{scope.column}", f"max.{scope.column}"
        if not isinstance(scope, After) and not scope.values:
            files = files.clear()
        elif high in files.columns and isinstance(scope, After):
            files = files.filter((pl.col(high) > scope.value).fill_null(True))
        elif high in files.columns and not isinstance(scope, After):
            apart = (pl.col(high) < pl.lit(min(scope.values))) | (pl.col(low) > pl.lit(max(scope.values)))
            files = files.filter(~apart.fill_null(False))
        counts = (
            scan(self.table, files["file"].to_list(), "file").filter(matches(scope)).group_by("file").len("in_scope")
        )
        return files.join(counts.collect(), on="file", maintain_order="left")

    def commit(self, struct: dict[str, Any], added: Sequence[Path], removed: Sequence[str] | None) -> None:
        """Publish new files in place of `removed`, or of all when that is None."""
        delta, now = self.create(struct), int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [action for file in added if (action := self._adding(file, now))]
        actions += [RemoveAction(path, True, now) for path in removed or ()]
        if actions or removed is None:
            mode = "overwrite" if removed is None else "append"
            delta.create_write_transaction(actions, mode, Schema.from_json(json.dumps(struct)))
        if self.table.columns and (self.listing()["size_bytes"] < _SMALL_FILE).sum() > _SMALL_FILES_KEPT:
            delta.optimize.compact(target_size=4 * _SMALL_FILE)

    def _adding(self, file: Path, now: int) -> AddAction | None:
        import pyarrow.parquet as pq

        footer = pq.read_metadata(file)
        if not footer.num_rows:
            file.unlink()
            return None
        stats: dict[str, Any] = {"numRecords": footer.num_rows, "minValues": {}, "maxValues": {}}
        positions = {footer.schema.column(index).path: index for index in range(footer.num_columns)}
        for name in self.table.lookups:
            groups = [
                footer.row_group(group).column(positions[name]).statistics for group in range(footer.num_row_groups)
            ]
            if all(group and group.has_min_max for group in groups):
                stats["minValues"][name] = min(group.min for group in groups)
                stats["maxValues"][name] = max(group.max for group in groups)
        path = file.relative_to(self.folder).as_posix()
        return AddAction(path, file.stat().st_size, {}, now, True, json.dumps(stats, default=str))
