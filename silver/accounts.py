"""What became of every record: records = committed + duplicate + quarantined + discarded."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from ..registry.tables import BOUNDARIES
from ..storage.store import Store
from .herd.tables import FATES_SQL
from .layers.tables import FEATURES, SETTLED_FEATURES
from .measurement_tables import MEASUREMENTS, SETTLED_MEASUREMENTS
from .reasons import HARMLESS
from .references import REFERENCES
from .remarks.tables import SETTLED_REMARKS
from .tables import QUARANTINE

# For each kind of record, a query that counts them by `state` once they have met their contract.
_SETTLED = {
    "telemetry": "SELECT state, count(*) AS n FROM silver.fixes WHERE {chosen} GROUP BY state",
    "boundary": "SELECT 'committed' AS state, count(*) AS n FROM registry.boundaries WHERE {chosen}",
    "observation": FATES_SQL,
    "remark": SETTLED_REMARKS,
    **{each.kind: each.fates_sql for each in REFERENCES},
    "measurement": SETTLED_MEASUREMENTS,
    "feature": SETTLED_FEATURES,
}
FIX_FATES = ", ".join(
    f"count(CASE WHEN state = '{each}' THEN 1 END) AS {each}"
    for each in ("committed", "duplicate", "held", "discarded")
)
ALARMING = " AND ".join(f"NOT array_contains(reasons, '{reason}')" for reason in sorted(HARMLESS))
"""A SQL condition on `silver.quarantine`."""
_FILES_NAMED = 20
_RELATIONS = (BOUNDARIES, QUARANTINE, MEASUREMENTS, FEATURES, *QUARANTINE.tables)


@dataclass(frozen=True)
class Account:
    records: int = 0
    committed: int = 0
    duplicate: int = 0
    quarantined: int = 0
    discarded: int = 0


@dataclass(frozen=True)
class Hold:
    """Held records with one cause."""

    kind: str
    reason: str
    records: int
    examples: list[str]
    """The detail of one record, or of each of the first few files."""

    @property
    def alarming(self) -> bool:
        return self.reason not in HARMLESS


@dataclass(frozen=True)
class Accounts:
    kinds: dict[str, Account] = field(default_factory=dict)
    """By kind of record. The kind `file` counts what could not be read as records."""
    holds: list[Hold] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def of_readings(readings: Collection[int] | None) -> str:
    """A SQL condition. The range lets the engine skip files."""
    if not readings:
        return "true" if readings is None else "false"
    within, listed = f"reading BETWEEN {min(readings)} AND {max(readings)}", {str(int(number)) for number in readings}
    has_gaps = len(listed) <= max(readings) - min(readings)
    return f"{within} AND reading IN ({', '.join(sorted(listed))})" if has_gaps else within


def holds(store: Store, readings: Collection[int] | None = None) -> list[Hold]:
    """Held records by kind and reason, most first. A record with two reasons counts under both."""
    query = f"""
        SELECT kind, reasons, count(*), min(detail) FROM silver.quarantine WHERE {of_readings(readings)}
        GROUP BY kind, reasons, CASE WHEN kind = 'file' THEN detail END ORDER BY cardinality(reasons), min(detail)
    """
    counts, examples = Counter[tuple[str, str]](), defaultdict(list)
    for kind, reasons, records, example in store.sql(query, _RELATIONS).rows():
        for reason in reasons:
            counts[kind, reason] += records
            examples[kind, reason].append(example)
    return [
        Hold(kind, reason, records, examples[kind, reason][: _FILES_NAMED if kind == "file" else 1])
        for (kind, reason), records in sorted(counts.items(), key=lambda each: (-each[1], each[0]))
    ]


def account_for(store: Store, readings: Collection[int] | None = None) -> Accounts:
    """The accounts of some readings, or of the whole lake."""
    notes = f"SELECT detail FROM silver.validated WHERE {of_readings(readings)} AND state = 'note' ORDER BY 1"
    return Accounts(by_kind(store, readings), holds(store, readings), store.sql(notes, _RELATIONS)["detail"].to_list())


def by_kind(store: Store, readings: Collection[int] | None) -> dict[str, Account]:
    chosen = of_readings(readings)
    states: dict[str, Counter[str]] = defaultdict(Counter)
    read = f"SELECT kind, state, sum(records) FROM silver.validated WHERE {chosen} AND state != 'note' GROUP BY 1, 2"
    for kind, state, records in store.sql(read, _RELATIONS).rows():
        states[kind].update({"records": records, state: records})
    for kind in states.keys() & _SETTLED.keys():
        states[kind].update(dict(store.sql(_SETTLED[kind].format(chosen=chosen), _RELATIONS).rows()))
    if outlines := states.get("boundary"):  # One that made no revision showed known ground.
        outlines["duplicate"] = outlines["sound"] - outlines["committed"]
    return {
        kind: Account(count["records"], count["committed"], count["duplicate"], count["held"], count["discarded"])
        for kind, count in sorted(states.items())
    }


def by_device(store: Store, readings: Collection[int]) -> pl.DataFrame:
    """What became of each device's fixes that met their contract."""
    return store.sql(
        f"SELECT device_id, {FIX_FATES} FROM silver.fixes WHERE {of_readings(readings)} GROUP BY 1", _RELATIONS
    )
