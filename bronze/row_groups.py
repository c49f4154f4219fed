"""Where a Parquet file's row groups lie, so that a large one can be kept, fetched and read a few at a time."""

import io
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote

MAGIC = b"PAR1"
_KEPT_WHOLE = 32 << 20
_LARGEST_PART = 128 << 20


class Ranges(io.RawIOBase):
    """A file of which only the ranges that are read need exist."""

    def __init__(self, size: int, fetch: Callable[[int, int], Any]) -> None:
        """`fetch` is given a start and an end."""
        self._size, self._fetch, self._at = size, fetch, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> Any:
        start, self._at = self._at, self._size if size < 0 else min(self._size, self._at + size)
        return self._fetch(start, self._at) if start < self._at else b""


def footer_size(tail: bytes) -> int | None:
    """With the 8 bytes that end the file; None if it does not end as Parquet does."""
    return int.from_bytes(tail[-8:-4], "little") + 8 if tail.endswith(MAGIC) else None


def spans(footer: Any) -> list[tuple[int, int]]:
    """The start and end of each row group."""

    def span(group: Any) -> tuple[int, int]:
        chunks = [group.column(index) for index in range(group.num_columns)]
        starts = [min(filter(None, (each.dictionary_page_offset, each.data_page_offset)), default=0) for each in chunks]
        return min(starts), max(start + each.total_compressed_size for start, each in zip(starts, chunks, strict=True))

    return [span(footer.row_group(index)) for index in range(footer.num_row_groups)]


def part_sizes(path: Path, least: int) -> Iterator[int]:
    """How to cut a Parquet file between row groups, with the footer apart. Nothing, for any other file."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        if size <= least or stream.read(len(MAGIC)) != MAGIC:
            return
    import pyarrow.parquet as pq

    try:
        footer = pq.read_metadata(path)
    except (OSError, ValueError):
        return
    cuts = [0]
    if size > _KEPT_WHOLE:
        last = size - footer.serialized_size - 8
        for start in sorted(start for start, _ in spans(footer)):
            if start - cuts[-1] >= least and start < last:
                cuts.append(start)
        cuts.append(last)
    for start, end in pairwise([*cuts, size]):
        yield from (min(_LARGEST_PART, end - at) for at in range(start, end, _LARGEST_PART))


def partitions(name: str) -> dict[str, str | None]:
    """The values that a file has by lying in folders such as `state=IA`."""
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder[1:]]
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}
