"""`silver.feature_repeats`, for the buckets of ids that changed."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from ...silver.layers import facts
from ...silver.layers.settling import repeats
from ...silver.layers.tables import IDS, REPEATS
from ..stage import Output, Work

_IDS_PER_RECORD = 20  # So many are as much work as one fix.


def build(work: Work) -> Iterator[Output]:
    store, scope = work.store, work.scope("shard", work.changed(IDS)["shard"])
    sizes = store.rows(IDS, scope, ["shard", "n"]).group_by("shard").agg(records=pl.sum("n") // _IDS_PER_RECORD + 1)
    rows = REPEATS.of([])
    if sizes.height:
        step = partial(repeats, retries=facts.retries(facts.of_readings(store, None)))
        rows = store.map_groups(IDS, work.shared_out(sizes, "shard"), ["body"], step)
    yield Output(REPEATS, rows, scope)
