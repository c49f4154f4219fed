"""From what `--lake` says to a store and its settings."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..conf.errors import AcrelakeError
from ..conf.settings import Settings, load_settings
from .delta_lake import HOUSEKEEPING, SETTINGS, is_lake
from .folder import FolderStore
from .jars import cache_folder
from .objects import SCHEMES, ObjectPath, Place
from .session import Session
from .store import Store
from .tables import Table, View

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_CATALOG = re.compile(r"catalog://([\w-]+)(?:/(\w*))?", re.ASCII)
_URL = re.compile(rf".*://|(catalog|{'|'.join(SCHEMES)}):")


@dataclass(frozen=True)
class Opened:
    store: Store
    settings: Settings
    folder: Path
    """The lake itself, or for one that is elsewhere, where this machine keeps Spark's log of it."""


@dataclass(frozen=True)
class _Kept:
    """Settings that a catalog keeps, as the file that they would else be."""

    text: str
    where: str

    def __str__(self) -> str:
        return self.where

    def exists(self) -> bool:
        return True

    def read_bytes(self) -> bytes:
        return self.text.encode()


def open_store(
    address: str,
    overrides: Mapping[str, Any] | None,
    spark: SparkSession | None,
    relations: Sequence[Table | View],
    views: Callable[[Settings], Sequence[View]] = lambda settings: (),
) -> Opened:
    """`address` is a folder, an object store's URL, or `catalog://NAME` with an optional `/SCHEMA_PREFIX`.

    `views` gives those that the lake's settings define.
    """
    if not _URL.match(address):
        folder = Path(address).expanduser().resolve()
        settings = _settings_of(folder, overrides)
        return Opened(FolderStore(folder, _session(settings, folder, spark)), settings, folder)
    folder = cache_folder() / "lakes" / hashlib.sha256(address.encode()).hexdigest()[:16]
    if root := ObjectPath.at(address):
        from .bucket import BucketStore

        settings = _settings_of(root, overrides)
        return Opened(BucketStore(root, _session(settings, folder, spark)), settings, folder)
    if found := _CATALOG.fullmatch(address):
        session = _session(load_settings(None, overrides), folder, spark)
        _check_catalog(session, found[1], folder)
        from .catalog import CatalogStore

        store = CatalogStore(found[1], (found[2] or "").lower(), session, relations)
        kept = _Kept(store.settings(), f"the settings of {store.location}")
        settings = load_settings(kept, overrides)
        store.declare_also(views(settings))
        return Opened(store, settings, folder)
    # The address is not repeated, since what is wrong with it may be a secret in it.
    raise AcrelakeError(
        f"A lake is a folder, catalog://NAME, or a URL ({', '.join(f'{each}://' for each in SCHEMES)}) of letters,"
        " digits and `.-_=`; credentials go in the environment."
    )


def _settings_of(root: Place, overrides: Mapping[str, Any] | None) -> Settings:
    is_lake(root)  # A newer lake is refused for that, and not for a setting that is new with it.
    return load_settings(root / SETTINGS, overrides)


def _session(settings: Settings, folder: Path, spark: SparkSession | None) -> Session:
    return Session(settings.spark, folder / HOUSEKEEPING / "spark.log", spark)


def _check_catalog(session: Session, catalog: str, folder: Path) -> None:
    from .dialect import literal

    spark = session.spark
    if catalog != "spark_catalog":
        if not (
            spark.conf.get(f"spark.sql.catalog.{catalog}", None)
            or spark.sql(f"SHOW CATALOGS LIKE {literal(catalog)}").take(1)
        ):
            raise AcrelakeError(f"Spark knows no catalog {catalog}; check its name, or add it under `spark.conf`.")
    elif folder.name in str(spark.conf.get("spark.sql.warehouse.dir")):
        raise AcrelakeError(
            "This Spark has no lasting catalog, so the lake would be lost; set `spark.sql.catalogImplementation` and"
            " `spark.sql.warehouse.dir` in ACRELAKE_SPARK__CONF, or pass a session that has them."
        )
