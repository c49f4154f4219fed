"""Files and folders that outlast a power cut."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.EACCES, errno.EBADF)  # Some shared folders, and Windows.


def make_folder(folder: Path, mode: int = 0o777) -> None:
    if not folder.exists():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def sync(*paths: Path) -> None:
    """Files or folders, in this order. A new file's name is not on disk until its folder is."""
    for path in paths:
        with _where_it_can():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def flushed(stream: IO[bytes]) -> None:
    stream.flush()
    with _where_it_can():
        os.fsync(stream.fileno())


@contextmanager
def _where_it_can() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """The file appears whole and on disk, or not at all. By default only its owner can read it."""
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as stream:
            yield stream
            flushed(stream)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)
