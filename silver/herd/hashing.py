"""The content hash. It is stored, so it rests on BLAKE2 and fixed arithmetic, never on a library's own hash."""

import hashlib
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

_CONTENT = ("location_id", "animal_id", "device_id", "metric", "start", "value", "incomplete")


def statistic_hashes(rows: pl.DataFrame) -> pl.Series:
    """A number for each statistic. Their wrapping sum is the resource's hash, whatever order they come in."""
    state = np.zeros(rows.height, np.uint64)
    for name in _CONTENT:
        state = _mixed(state + _word(rows[name]))
    return pl.Series("content_hash", state.view(np.int64))


def _word(column: pl.Series) -> NDArray[np.uint64]:
    if column.dtype == pl.String:
        coded = column.to_arrow().dictionary_encode(null_encoding="encode")
        words = np.array([0 if text is None else _digest(text) for text in coded.dictionary.to_pylist()], np.uint64)
        return words[coded.indices.to_numpy()]
    if column.dtype.is_float():
        return (column.fill_null(np.inf).to_numpy() + 0.0).view(np.uint64)  # Adding makes -0.0 into 0.0.
    return column.cast(pl.Int64).fill_null(0).to_numpy().view(np.uint64)


@lru_cache(maxsize=1 << 16)
def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def _mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One step of SplitMix64."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
