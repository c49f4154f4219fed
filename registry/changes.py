"""What changed, slice by slice.

After each write the runner checksums the slices that it covered, and notes those that differ from before. A rewrite
that gives the same rows, such as a compaction or a rebuild, therefore makes nothing stale.
"""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from ..storage.store import Store
from ..storage.tables import After, Among, Column, Table
from .tables import CHANGES

_CHECKSUMS = Table(
    "checksums",
    "the part of a slice that lay in one batch",
    (Column("slice", "string", "JSON"), Column("rows", "long", "How many"), Column("checksum", "long", "Of them")),
)
ROWS = pl.col("digest").str.split(":").list.first().cast(pl.Int64)
"""How many a slice has."""


def last_change(store: Store) -> int:
    return store.highest(CHANGES, "change")


def since(store: Store, change: int) -> pl.DataFrame:
    return store.rows(CHANGES, After("change", change))


def decoded(changes: pl.DataFrame, table: Table) -> pl.DataFrame:
    """One table's changes, with the columns that pick out each slice."""
    assert table.slices
    types = {name: table.schema[name] for name in table.slices.by}
    text = pl.col("slice").str.json_decode(pl.Struct(dict.fromkeys(types, pl.String)))
    rows = changes.filter(table_name=table.name).select("change", "digest", text).unnest("slice")
    return rows.with_columns(_typed(pl.col(name), kind) for name, kind in types.items())


def _typed(text: pl.Expr, kind: Any) -> pl.Expr:
    if kind == pl.Datetime:
        return text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us", time_zone="UTC")
    if kind == pl.Date:
        return text.str.to_date("%Y-%m-%d")
    return text == "true" if kind == pl.Boolean else text.cast(kind)


def _standing(store: Store, table: Table) -> pl.DataFrame:
    noted = store.rows(CHANGES, Among("table_name", [table.name]))
    return noted.sort("change").unique("slice", keep="last").drop_nulls("digest")


def history(store: Store, table: Table) -> pl.DataFrame:
    """Every slice that a table has ever had."""
    return decoded(store.rows(CHANGES, Among("table_name", [table.name])), table)


def slices(store: Store, table: Table) -> pl.DataFrame:
    """The slices that a table has now: an index of it that costs no scan."""
    return decoded(_standing(store, table), table)


def _checksums(rows: pl.DataFrame, table: Table) -> Iterator[pl.DataFrame]:
    """Sums, so that neither the order of rows nor how they are batched matters.

    Polars may hash otherwise in another version. Then a slice that is rewritten looks changed once, which is safe.
    """
    assert table.slices
    rows = rows.filter(pl.sql_expr(table.slices.where))
    content = [column for column in rows.drop(table.slices.ignoring, strict=False) if column.null_count() < rows.height]
    hashes = sum((_hashed(column) for column in content), pl.zeros(rows.height, pl.UInt64, eager=True))
    summed = (
        rows.select(*table.slices.by, hash=hashes.hash() // 2**28)
        .group_by(table.slices.by)
        .agg(pl.len(), pl.sum("hash"))
    )
    yield summed.select(pl.struct(table.slices.by).struct.json_encode().alias("slice"), rows="len", checksum="hash")


def _hashed(column: pl.Series) -> pl.Series:
    """Seeded by the column's name; a null counts for nothing, so that a column of them can be skipped."""
    hashes = column.hash(zlib.crc32(column.name.encode()))
    return hashes * column.is_not_null().cast(pl.UInt64) if column.has_nulls() else hashes


def note(store: Store, table: Table, written: Among | None) -> None:
    """Record how the part of a table that was just written differs from what was there."""
    before = _standing(store, table)
    if written:
        before = before.filter(decoded(before, table)[written.column].is_in(list(written.values)))
    assert table.slices
    unread = set(table.slices.ignoring) - {*table.slices.by, *pl.sql_expr(table.slices.where).meta.root_names()}
    columns = [name for name in table.names if name not in unread]
    after = store.summarise(table, written, partial(_checksums, table=table), _CHECKSUMS, columns)
    after = after.group_by("slice").agg(digest=pl.format("{}:{}", pl.sum("rows"), pl.sum("checksum")))
    both = after.join(before.select("slice", was="digest"), on="slice", how="full", coalesce=True)
    differing = both.filter(pl.col("digest").ne_missing(pl.col("was")))
    if differing.height:
        store.append(CHANGES, differing.with_columns(change=last_change(store) + 1, table_name=pl.lit(table.name)))
