"""`gold.device_health`, for the shards of Silver that have new records or whose records met another fate."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from ...gold.device_health import TALLIES, device_health, tally
from ...gold.platform_tables import DEVICE_HEALTH
from ...registry import readings
from ...silver.measurement_tables import MEASUREMENTS, SET_ASIDE
from ...silver.tables import FIXES, VALIDATED
from ..stage import Output, Work

_SOURCES = (
    (FIXES, "telemetry", "event_at"),
    (MEASUREMENTS, "measurement", "measured_at"),
    (SET_ASIDE, "measurement", "measured_at"),
)
_READ = ("shard", "device_id", "day", "reading", "state", "reasons")


def build(work: Work) -> Iterator[Output]:
    store, scope = work.store, work.scope("shard", [*work.changed(VALIDATED)["shard"], *work.changed(FIXES)["shard"]])
    kinds = set(store.rows(VALIDATED, scope, ["kind"])["kind"])
    parts = [
        store.summarise(table, scope, partial(tally, kind=kind, time=time), TALLIES, columns)
        for table, kind, time in _SOURCES
        if kind in kinds
        for columns in [[name for name in (*_READ, time) if name in table.names]]
    ]
    tallies = pl.concat([TALLIES.of([]), *parts])
    arrivals = pl.DataFrame(
        [(each.reading, each.received_at) for each in readings.numbered(store, set(tallies["reading"]))],
        schema={"reading": pl.Int64, "received_at": pl.Datetime("us", "UTC")},
        orient="row",
    )
    yield Output(DEVICE_HEALTH, device_health(tallies, arrivals), scope)
