"""Where a gateway keeps its inbox and keys, and how it puts a file safely on disk."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from platformdirs import user_data_path

from ..storage.delta_lake import HOUSEKEEPING

if TYPE_CHECKING:
    from ..pipelines.lake import Lake


def home_of(lake: Lake) -> Path:
    """A lake that is elsewhere has only a cache on this machine, which is no place for what must not be lost."""
    if folder := lake.settings.gateway.folder:
        return lake.path / Path(folder).expanduser()
    if lake.store.location == str(lake.path):
        return lake.path / HOUSEKEEPING / "gateway"
    return user_data_path("acrelake") / "gateways" / lake.path.name


def make_folder(folder: Path, mode: int = 0o777) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """A new file's name is not on disk until its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flushed(stream: IO[bytes]) -> None:
    stream.flush()
    os.fsync(stream.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole and on disk, or not at all. Only its owner can read it."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            yield stream
            flushed(stream)
        Path(draft).replace(path)
        sync_folder(path.parent)
    finally:
        Path(draft).unlink(missing_ok=True)
