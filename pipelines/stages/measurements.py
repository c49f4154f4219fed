"""`silver.measurements` and what is set aside from it, for the shards that have new pieces or a changed boundary."""

from collections.abc import Iterator
from functools import partial

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ...registry.tables import BOUNDARIES
from ...silver.fixes import settle_fixes
from ...silver.measurement_settling import committed, set_aside
from ...silver.measurement_tables import MEASUREMENTS, SET_ASIDE
from ...silver.tables import VALIDATED
from ...storage.store import Mapped
from ...storage.tables import Among
from ..stage import Output, Work
from .fixes import shards_near

_READINGS_PER_TASK = 1_000_000


def build(work: Work) -> Iterator[Output]:
    store, redrawn, new = work.store, work.changed(BOUNDARIES), set(work.changed(VALIDATED)["shard"])
    reanchor = redrawn.height and not work.rebuild and store.highest(MEASUREMENTS, "reading")
    scope = work.scope("shard", new | (shards_near(work, _pieces(work, None), redrawn) if reanchor else set()))
    sizes = store.rows(VALIDATED, scope, ["kind", "state", "records"]).filter(kind="measurement", state="sound")
    if sizes.is_empty():
        yield from (Output(table, table.of([]), scope) for table in (SET_ASIDE, MEASUREMENTS) if store.has(table))
        return
    tasks = work.tasks(int(sizes.select(pl.sum("records")).item()), _READINGS_PER_TASK)
    # Shards meet the boundaries near them as fixes' do; only what is then made of each differs.
    shards = settle_fixes(_pieces(work, scope), store.frame(BOUNDARIES), work.settings, tasks).frame
    if new or work.rebuild:
        yield Output(SET_ASIDE, Mapped(shards, set_aside), scope)
    yield Output(MEASUREMENTS, Mapped(shards, partial(committed, settings=work.settings)), scope)


def _pieces(work: Work, scope: Among | None) -> DataFrame:
    return work.store.frame(VALIDATED, scope).where((F.col("kind") == "measurement") & (F.col("state") == "sound"))
