"""`Lake`: the commands, from Python."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from ..conf.errors import AcrelakeError
from ..conf.settings import load_settings
from ..registry.experiments import registered
from ..silver.accounts import Accounts, account_for
from ..storage.folder import HOUSEKEEPING, FolderStore
from ..storage.session import Session
from ..storage.store import Store
from ..storage.tables import Table, View
from .delivery import Delivery, checked_flags, deliver
from .experiments import tables_of
from .fields import Boundaries
from .graph import RELATIONS
from .quarantine import Quarantine
from .runner import Ran, Runner
from .status import Status, status
from .trials import Experiments

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Format = Literal["spark", "pandas", "geopandas", "polars"]


class Lake:
    """A lake at `path`, else at `ACRELAKE_LAKE`, else at `./lake`. The first write creates it.

    `settings` override the lake's own, key by key. `spark` is a session to use, with Sedona on its class path;
    without one, Spark starts when it is first needed.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        spark: SparkSession | None = None,
    ) -> None:
        given = str(path or os.environ.get("ACRELAKE_LAKE") or "lake")
        if "://" in given:
            raise AcrelakeError(f"A lake is a folder, and {given} is not one.")
        self.path = Path(given).expanduser().resolve()
        self.settings = load_settings(self.path / "acrelake.yml", settings)
        self.store: Store = FolderStore(
            self.path, Session(self.settings.spark, self.path / HOUSEKEEPING / "spark.log", spark)
        )
        self.runner = Runner(self.store, self.settings)
        self.boundaries = Boundaries(self)
        self.experiments = Experiments(self)
        self.quarantine = Quarantine(self)

    def __repr__(self) -> str:
        return f"Lake({str(self.path)!r})"

    @property
    def spark(self) -> SparkSession:
        """The Spark session, with Delta and Sedona."""
        return self.store.session.spark

    def opened(self) -> Store:
        """The store of a lake that exists, so that a mistyped path is not taken for an empty lake."""
        if not self.store.exists():
            raise AcrelakeError(
                f"There is no lake at {self.path}; `acrelake ingest` starts one, or name another with --lake."
            )
        return self.store

    def ingest(self, *paths: str | Path, refresh: bool = True, **flags: Any) -> Delivery:
        """Land files, folders, zips or URLs, refresh, and say what became of every record.

        Flags say what the files leave out. They are the command's, with `_` for `-` and `kind` for `--as`.
        """
        given = checked_flags(flags)
        on_new = self.store.session.warm if refresh else lambda: None
        delivery = deliver(self.store, paths, given, self.settings.limits, self.path, on_new)
        if not refresh:
            return delivery
        with self.store.writing():
            ran = self.runner.refresh()
            accounts = account_for(self.store, [each.reading for each in delivery.new or delivery.known])
        return replace(delivery, accounts=self.boundaries.advise(accounts), runs=ran)

    def refresh(self, *, full: bool = False) -> list[Ran]:
        """Run what is stale and nothing else, or with `full` rebuild everything from Bronze. Returns what ran."""
        with self.opened().writing():
            return self.runner.refresh(full=full)

    def status(self) -> Status:
        """What is stale and why, and what is held."""
        return status(self.opened(), self.settings)

    def accounts(self) -> Accounts:
        """What became of every record in the lake."""
        return account_for(self.opened())

    def sql(self, query: str, format: Format = "pandas") -> Any:
        """The answer to a read-only query. It needs no JVM unless `format` is `spark`."""
        return self._as(self.opened().sql(query, self.relations()), format)

    def table(self, name: str, format: Format = "spark") -> Any:
        """A table or view, such as `gold.acreage`, as it is now."""
        relations = {each.name: each for each in self.relations()}
        if (relation := relations.get(name.lower())) is None:
            raise AcrelakeError(f"There is no table {name}; the tables are {', '.join(relations)}.")
        return self.store.frame(relation) if format == "spark" else self.sql(f"SELECT * FROM {relation.name}", format)

    def relations(self) -> list[Table | View]:
        """Every table and view that can be queried now."""
        store = self.opened()
        return [*RELATIONS, *(t for each in registered(store) for t in tables_of(each.experiment) if store.has(t))]

    def _as(self, rows: pl.DataFrame, format: Format) -> Any:
        match format:
            case "polars":
                return rows
            case "pandas":
                return rows.to_pandas()
            case "geopandas":
                return _as_geopandas(rows)
            case "spark":
                from ..storage.frames import to_spark

                return to_spark(self.spark, rows)
        raise AcrelakeError(f"There is no format {format!r}; use spark, pandas, geopandas or polars.")


def _as_geopandas(rows: pl.DataFrame) -> Any:
    import geopandas

    table = rows.to_pandas()
    if "geometry" in rows.columns:
        geometry = geopandas.GeoSeries.from_wkb(table.pop("geometry"))
    elif {"longitude", "latitude"} <= set(rows.columns):
        geometry = geopandas.points_from_xy(table["longitude"], table["latitude"])
    else:
        raise AcrelakeError("These rows have no `geometry`, and no `longitude` and `latitude`; ask for pandas.")
    return geopandas.GeoDataFrame(table, geometry=geometry, crs="EPSG:4326")
