"""A Structured Streaming query as a generator, so that its batches land on the thread that holds the lake."""

from __future__ import annotations

import json
from collections.abc import Generator, Iterator
from queue import Empty, Queue
from typing import TYPE_CHECKING, Any

import polars as pl

from .feeds import BATCH_BYTES, MESSAGES, runs_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def available_now(stream: DataFrame, checkpoint: str | None) -> Generator[pl.DataFrame, None, Any]:
    """The `MESSAGES` that are there now. Spark counts a micro-batch as done only when the next rows are asked for.

    Returns the source's offsets after the last that is done, which fall short if something else stopped the query.
    """
    offered: Queue[pl.DataFrame] = Queue()
    landed: Queue[bool] = Queue()

    def offer(micro_batch: DataFrame, number: int) -> None:
        for messages in _bounded(micro_batch):
            offered.put(messages)
            if not landed.get():
                raise InterruptedError("The drain was stopped")

    options = {"checkpointLocation": checkpoint} if checkpoint else {}
    query = stream.writeStream.foreachBatch(offer).options(**options).trigger(availableNow=True).start()
    try:
        while query.isActive:
            try:
                messages = offered.get(timeout=0.1)
            except Empty:
                continue
            yield messages
            landed.put(True)
        query.awaitTermination()
        return query.lastProgress and json.loads(query.lastProgress.json)["sources"][0]["endOffset"]
    finally:
        landed.put(False)
        query.stop()


def _bounded(micro_batch: DataFrame) -> Iterator[pl.DataFrame]:
    """A source limits a micro-batch's messages, but not their size, so the driver takes it a slice at a time."""
    from pyspark.sql import functions as F

    rows = micro_batch.withColumn("place", F.monotonically_increasing_id()).persist()
    try:
        sizes = pl.DataFrame(rows.select("place", F.length("body").alias("size")).toArrow()).sort("place")
        for start, length in runs_of(sizes["size"], BATCH_BYTES):
            chosen = rows.where(F.col("place").between(sizes["place"][start], sizes["place"][start + length - 1]))
            yield pl.DataFrame(chosen.toArrow()).sort("place").select(list(MESSAGES)).cast(MESSAGES)
    finally:
        rows.unpersist()
