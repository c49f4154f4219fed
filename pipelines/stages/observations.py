"""`silver.observations`, for the UTC days whose submissions changed."""

from collections.abc import Iterator
from functools import partial

import polars as pl
from pyspark.sql import functions as F

from ...silver.herd.register import Register
from ...silver.herd.settling import settle_days
from ...silver.herd.tables import NAMESAKES, OBSERVATIONS, RESUBMISSIONS, SUBMISSIONS
from ...silver.tables import VALIDATED
from ...storage.store import Mapped
from ..regrouping import widened
from ..stage import Output, Work
from .submissions import changed_days, days_with, shards_of

_DAYS_PER_TASK = 12


def build(work: Work) -> Iterator[Output]:
    arrived = changed_days(work)
    renamed = [] if work.rebuild else work.changed(NAMESAKES)["animal_id"].to_list()
    theirs = days_with(work, pl.col("animal_id").is_in(renamed)) if renamed else set()
    # Samples near midnight are context for the day next door, and may now be another animal's.
    placed_anew = widened(theirs | (set(work.changed(SUBMISSIONS)["day"]) - arrived), back=1, ahead=1)
    scope = work.scope("day", {*arrived, *placed_anew, *work.changed(RESUBMISSIONS)["day"]})
    rows = OBSERVATIONS.of([])
    if shards := shards_of(work, scope):
        again = work.store.frame(RESUBMISSIONS, scope).where(F.col("source").isNotNull())
        verdict = F.struct("reading", "record", "stands", F.col("modified_at").alias("first_modified_at"))
        days = (
            work.store.frame(VALIDATED, shards)
            .repartition(work.store.session.tasks_for(len(shards.values), _DAYS_PER_TASK), "day")
            .groupBy("day")
            .agg(F.collect_list("body").alias("bodies"))
            .join(again.groupBy("day").agg(F.collect_list(verdict).alias("resubmissions")), "day", "left")
        )
        register, namesakes = Register.of(work.store), work.store.rows(NAMESAKES)
        rows = Mapped(days, partial(settle_days, register=register, namesakes=namesakes, metrics=work.settings.metrics))
    yield Output(OBSERVATIONS, rows, scope)
