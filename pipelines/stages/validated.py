"""`silver.validated`, from the payloads of the readings that are new, replaced or partly discarded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ...bronze.tables import PAYLOADS
from ...registry import audit, readings
from ...registry.readings import LandedFile, Reading
from ...silver import contracts
from ...silver.parcels import Parcel, ParcelReader
from ...silver.readers import known_kind, reader_for
from ...silver.records import HEAD_BYTES
from ...silver.tables import VALIDATED
from ...storage.frames import to_spark
from ...storage.store import Mapped
from ...storage.tables import Among
from ..stage import Output, Work


def build(work: Work) -> Iterator[Output]:
    work.store.session.warm()
    discards = audit.entries(work.store, ["discard"])
    todo = readings.current(work.store, after=work.after_entry)
    rediscarded = {
        each["reading"] for entry in discards if entry.entry > work.after_entry for each in entry.detail["records"]
    }
    todo |= {each.reading: each for each in readings.numbered(work.store, rediscarded - todo.keys())}
    parcels = [parcel for reading in todo.values() for parcel in _parcels(work, reading, discards)]
    reader = ParcelReader(work.settings, contracts.compiled())
    # A parcel of one payload is read where it lies. Only the others need a shuffle.
    alone, spread = defaultdict(list), []
    for parcel in parcels:
        first, *others = parcel.payload_ids(work.settings.limits)
        (spread if others else alone[first]).append(parcel)
    scope = work.scope("reading", todo.keys() - {parcel.reading.reading for parcel in spread})
    rows = VALIDATED.of([])
    if alone:
        step = partial(reader.read_payloads, parcels=dict(alone))
        rows = work.store.map_rows(PAYLOADS, Among("payload_id", set(alone)), ["payload_id", "body"], step)
    yield Output(VALIDATED, rows, scope)
    if spread:
        rows = Mapped(_gathered(work, spread), partial(reader.read_gathered, parcels=spread))
        yield Output(VALIDATED, rows, Among("reading", {parcel.reading.reading for parcel in spread}))


def _parcels(work: Work, reading: Reading, discards: list[audit.Entry]) -> Iterator[Parcel]:
    """A document whole, or each part of one whose reader takes parts."""
    discarded = defaultdict(list)
    for each in (each for entry in discards for each in entry.detail["records"]):
        if (each["reading"], each["delivery_id"]) == (reading.reading, reading.delivery_id):
            discarded[each["kind"]] += each["runs"]
    source = work.settings.sources.get(reading.flags.source or "")
    flags = reading.flags.over(source.flags) if source else reading.flags
    if flags.kind and not reading.flags.kind:
        flags = flags.model_copy(update={"kind": known_kind(flags.kind)})
    whole = Parcel(reading.model_copy(update={"flags": flags}), dict(discarded))
    main = reading.files[0]
    if len(reading.files) == 1 and len(main.parts) > 1:
        head = work.store.rows(PAYLOADS, Among("payload_id", [main.parts[0].payload_id]), ["body"])["body"][0][
            :HEAD_BYTES
        ]
        if (reader := reader_for(main.path, head, flags.kind)) and reader.takes_parts(head):
            for part in main.parts:
                files = (LandedFile(path=main.path, parts=(part,)),)
                yield replace(whole, reading=whole.reading.model_copy(update={"files": files}), head=head)
            return
    yield whole


def _gathered(work: Work, parcels: list[Parcel]) -> DataFrame:
    """A row for each parcel: its `index`, and its `payloads`."""
    needs = [(index, each) for index, parcel in enumerate(parcels) for each in parcel.payload_ids(work.settings.limits)]
    manifest = pl.DataFrame(needs, schema=["index", "payload_id"], orient="row")
    bodies = work.store.frame(PAYLOADS, Among("payload_id", set(manifest["payload_id"])))
    return (
        bodies.join(F.broadcast(to_spark(bodies.sparkSession, manifest)), "payload_id", "inner")
        .repartitionByRange(work.tasks(len(parcels), per_task=100), "index")
        .groupBy("index")
        .agg(F.collect_list(F.struct("payload_id", "body")).alias("payloads"))
    )
