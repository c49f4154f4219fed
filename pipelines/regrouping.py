"""Bring rows together for an Arrow function. They cross the JVM packed, so that it handles few."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial, reduce

import polars as pl
from pyspark.sql import functions as F

from ..registry import changes
from ..storage.packing import pack, unpack
from ..storage.store import Mapped
from ..storage.tables import Among, Column, Table
from .stage import Output, Work

_PACKED = Table(
    "packed",
    "some of a group's rows from one source",
    (Column("group", "long", "Which"), Column("source", "integer", "Its place"), Column("body", "binary", "Arrow IPC")),
)
_BLOCK_DAYS = 32


@dataclass(frozen=True)
class Source:
    """A table that is sliced by `day`. A day's result depends on its rows from `back` days before to `ahead` after."""

    table: Table
    back: int = 0
    ahead: int = 0
    columns: Sequence[str] | None = None

    @property
    def names(self) -> Sequence[str]:
        return self.columns or self.table.names


Grouping = Callable[[pl.DataFrame, Source], pl.DataFrame]
"""Adds `group`. It may repeat a row, for several groups."""


def daily(
    work: Work,
    table: Table,
    sources: Sequence[Source],
    make: Callable[..., pl.DataFrame],
    *,
    everything: bool = False,
    grouping: Grouping | None = None,
) -> Output:
    """Remake the days of `table` that depend on a changed day. `make` takes a group's rows from each source.

    Groups are runs of days, each with the days that it depends on, unless `grouping` says otherwise.
    """
    days = {day for each in sources for day in widened(work.changed(each.table)["day"], each.ahead, each.back)}
    scope = None if everything else work.scope("day", days)
    packed = []
    for place, each in enumerate(sources):
        read = scope and Among("day", widened(days, each.back, each.ahead))
        present = set(changes.slices(work.store, each.table)["day"])
        if present if read is None else present & set(read.values):
            packing = partial(_packed, source=each, place=place, grouping=grouping or _by_block)
            packed.append(work.store.map_rows(each.table, read, each.names, packing).as_frame(_PACKED))
    if not packed:
        return Output(table, table.of([]), scope)
    groups = (
        (reduce(lambda one, other: one.unionByName(other), packed))
        .repartition(2 * work.store.session.tasks_for(1, 1), "group")
        .groupBy("group")
        .agg(F.collect_list(F.struct("source", "body")).alias("parts"))
    )
    step = partial(_make, sources=sources, make=make, scope=scope, in_blocks=grouping is None)
    return Output(table, Mapped(groups, step), scope)


def widened(days: Iterable[date], back: int, ahead: int) -> set[date]:
    return {day + timedelta(days=step) for day in set(days) for step in range(-back, ahead + 1)}


def _block(shift: int = 0) -> pl.Expr:
    return (pl.col("day").cast(pl.Int64) + shift) // _BLOCK_DAYS


def _by_block(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    return rows.with_columns(group=pl.int_ranges(_block(-source.ahead), _block(source.back) + 1)).explode("group")


def _packed(rows: pl.DataFrame, source: Source, place: int, grouping: Grouping) -> Iterator[pl.DataFrame]:
    groups = grouping(rows, source).partition_by("group", as_dict=True, include_key=False)
    yield _PACKED.of([{"group": group, "source": place, "body": pack(own)} for (group,), own in groups.items()])


def _make(
    groups: pl.DataFrame,
    sources: Sequence[Source],
    make: Callable[..., pl.DataFrame],
    scope: Among | None,
    in_blocks: bool,
) -> Iterator[pl.DataFrame]:
    for index, group in enumerate(groups["group"]):
        parts = groups["parts"].slice(index, 1).explode().struct.unnest()
        given = [
            unpack(bodies)
            if len(bodies := parts.filter(source=place)["body"])
            else each.table.of([]).select(each.names)
            for place, each in enumerate(sources)
        ]
        rows = make(*given)
        rows = rows.filter(_block() == group) if in_blocks else rows
        yield (rows if scope is None else rows.filter(pl.col("day").is_in(list(scope.values)))).sort("day")
