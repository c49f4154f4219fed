"""What every kind of lake offers. Nothing above `storage/` knows which kind it has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from typing import TYPE_CHECKING, Protocol, TypeAlias

import polars as pl

from ..conf.errors import AcrelakeError
from .session import Session
from .tables import Among, Scope, Table, View

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

FORMAT = 1
COMPACTED_BYTES = 16 << 20
"""Replacing a row rewrites its file, so larger files would make a refresh cost more than what changed."""

Step = Callable[[pl.DataFrame], Iterable[pl.DataFrame]]
"""An Arrow function: a batch of rows in, any number of batches out, and no Spark in it."""


@dataclass(frozen=True)
class Mapped:
    """The rows that an Arrow function will make of a DataFrame, which a store may write without the JVM seeing them."""

    frame: DataFrame
    step: Step

    def as_frame(self, output: Table) -> DataFrame:
        from .frames import map_batches

        return map_batches(self.frame, self.step, output)


@dataclass(frozen=True)
class Tasks:
    """The same where each task fetches its own input. Writing them needs no DataFrame, which takes seconds to plan."""

    session: Session
    count: int | None
    """None for work so small that the driver does it, as task 0, in less time than an executor takes to start."""
    batches: Callable[[int], Iterable[pl.DataFrame]]
    """Of the task with that number."""

    def as_frame(self, output: Table) -> DataFrame:
        from .frames import map_batches, to_spark

        batches = self.batches
        if self.count is None:
            rows = pl.concat([output.of([]), *map(output.conform, batches(0))])
            return to_spark(self.session.spark, rows).coalesce(1)
        numbers = self.session.spark.range(0, self.count, 1, self.count)
        return map_batches(numbers, lambda own: chain.from_iterable(map(batches, own["id"])), output)


GroupStep = Callable[[pl.DataFrame, pl.DataFrame], Iterable[pl.DataFrame]]
"""The same for a group: it takes all the group's rows, and one row about it."""
Rows: TypeAlias = "pl.DataFrame | DataFrame | Mapped | Tasks"


@dataclass(frozen=True)
class Groups:
    """Some of the groups of a table's rows that share a `key`, which is text."""

    key: str
    tasks: pl.DataFrame
    """A row about each: its key, the `task` that takes it (counted from 0), and anything else."""
    beside: DataFrame | None = None
    """More about some of them, by key."""
    together: bool = False
    """The step may be given several at once, which spares it most of the cost of a call."""

    @property
    def scope(self) -> Among:
        return Among(self.key, set(self.tasks[self.key]))

    @property
    def count(self) -> int:
        return self.tasks.select(pl.max("task")).item() + 1


@dataclass(frozen=True)
class Tidied:
    """Counts of a table's data files."""

    before: int
    after: int
    removed: int | None
    """Expired and orphaned files that were deleted; None where the catalog does not say."""


def in_even_runs(size: pl.Expr, tasks: int) -> pl.Expr:
    """A task for each row, counted from 0, so that each has neighbouring rows and about as much as any other."""
    return ((size.cum_sum() - size / 2) * tasks // (size.sum() + 1)).rle_id().cast(pl.Int64)


def check_format(stamp: str, location: str) -> None:
    if stamp.strip() and not (stamp.strip().isdecimal() and int(stamp) <= FORMAT):
        raise AcrelakeError(f"The lake at {location} was written by a newer Acrelake; upgrade to open it.")


class Store(Protocol):
    session: Session
    location: str
    """What `--lake` takes to open it."""

    def exists(self) -> bool:
        """Whether anything has been written here. A lake of a newer format is refused, as it is by `writing`."""
        ...

    def has(self, table: Table) -> bool:
        """Whether the table has been created. One that has not reads as empty."""
        ...

    def version(self, table: Table) -> int | None:
        """Its newest Delta version."""
        ...

    def restore(self, table: Table, version: int | None) -> None:
        """Make an earlier version the newest again; None drops the table."""
        ...

    def writing(self, part: str | None = None) -> AbstractContextManager[None, bool | None]:
        """Be the lake's only writer, waiting for any other. Creates the lake; may be nested.

        With `part`, such as an experiment's id, a store may let writers of other parts work at the same time.
        """
        ...

    def turn(self) -> AbstractContextManager[None, bool | None]:
        """Within `writing`, from any thread: be the only process at the tables that parts share. Not to be nested."""
        ...

    def rows(self, table: Table, scope: Scope = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Rows on the driver, for bookkeeping."""
        ...

    def highest(self, table: Table, column: str) -> int:
        """The greatest value of an indexed number, or 0."""
        ...

    def frame(self, table: Table | View, scope: Scope = None) -> DataFrame:
        """Rows on Spark, as they are now: later writes do not show."""
        ...

    def map_rows(self, table: Table, scope: Scope, columns: Sequence[str], step: Step) -> Mapped | Tasks:
        """What an Arrow function makes of a table's rows, on the executors. Batches are cut anywhere."""
        ...

    def map_groups(self, table: Table, groups: Groups, columns: Sequence[str], step: GroupStep) -> Mapped | Tasks:
        """The same for whole groups of its rows, a group at a time."""
        ...

    def summarise(
        self, table: Table, scope: Scope, step: Step, output: Table, columns: Sequence[str] | None = None
    ) -> pl.DataFrame:
        """The same, brought to the driver, for a function that gives few rows."""
        ...

    def sql(self, query: str, relations: Sequence[Table | View]) -> pl.DataFrame:
        """The answer to a read-only query over these tables and views."""
        ...

    def stream(self, query: str, relations: Sequence[Table | View]) -> Iterator[pl.DataFrame]:
        """The same in batches, of which there is at least one."""
        ...

    def append(self, table: Table, rows: pl.DataFrame) -> None:
        """Add rows, in one commit."""
        ...

    def replace(self, table: Table, rows: Rows, scope: Among | None) -> None:
        """Delete the rows in `scope` and add `rows`, in one commit."""
        ...

    def tidy(self, table: Table, retention: timedelta) -> Tidied:
        """Merge small files, and delete those that no version younger than `retention` needs. No row changes."""
        ...

    def grant(self, schema: str, readers: Collection[str]) -> bool:
        """Let just these users and groups read a schema. False if this kind of lake has no grants."""
        ...

    def keep_settings(self, text: str) -> None:
        """Make this YAML the lake's own settings, for all who open it from now on."""
        ...
