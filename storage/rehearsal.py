"""A throwaway twin of a folder lake, to try a delivery on."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..conf.errors import AcrelakeError
from ..conf.settings import SparkSettings
from .folder import FolderStore
from .jars import cache_folder
from .session import Session
from .store import Store


@contextmanager
def twin_of(lake: Store, settings: SparkSettings) -> Iterator[Store]:
    """Data files never change, so the twin links to them and copies only the logs and the settings."""
    if not isinstance(lake, FolderStore):
        raise AcrelakeError("A dry run needs a folder lake; try the files on one with --lake.")

    def link_or_copy(source: str, target: str) -> None:
        if source.endswith(".parquet") and "_delta_log" not in source:
            Path(target).symlink_to(source)
        else:
            shutil.copyfile(source, target)

    with TemporaryDirectory(prefix="acrelake-") as scratch:
        twin = Path(scratch, "lake")
        if lake.exists():
            unneeded = shutil.ignore_patterns("exp_*", "gold", "*.lock", "*.log", "_staging-*")
            shutil.copytree(lake.root, twin, ignore=unneeded, copy_function=link_or_copy)
        yield FolderStore(twin, Session(settings, cache_folder() / "dry-runs" / "spark.log"))
