"""`silver.feature_repeats`, for the buckets of ids that changed."""

from collections.abc import Iterator
from functools import partial

from pyspark.sql import functions as F

from ...silver.layers import facts
from ...silver.layers.settling import repeats
from ...silver.layers.tables import IDS, REPEATS
from ...storage.store import Mapped
from ..stage import Output, Work

_IDS_PER_TASK = 500_000


def build(work: Work) -> Iterator[Output]:
    store, scope = work.store, work.scope("shard", work.changed(IDS)["shard"])
    rows = REPEATS.of([])
    if count := int(store.rows(IDS, scope, ["n"])["n"].sum()):
        buckets = (
            store.frame(IDS, scope)
            .repartition(work.tasks(count, _IDS_PER_TASK), "shard")
            .groupBy("shard")
            .agg(F.collect_list("body").alias("bodies"))
        )
        rows = Mapped(buckets, partial(repeats, retries=facts.retries(facts.of_readings(store, None))))
    yield Output(REPEATS, rows, scope)
