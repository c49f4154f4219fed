"""The record of each attempt at a target."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from ..conf.errors import DISK_FULL, is_disk_full
from ..storage.store import Store
from ..storage.tables import Among
from .audit import last_entry
from .changes import last_change
from .freshness import Staleness, Target
from .tables import RUNS


def cause(error: BaseException) -> str:
    """One line for an error. Spark wraps an executor's in pages of traceback, of which the last exception matters."""
    if is_disk_full(error):
        return DISK_FULL
    raised = re.findall(r"^[\w.]*(?:Error|Exception): .*", str(error), re.MULTILINE)
    lines = raised[-1:] or str(error).strip().splitlines() or [type(error).__name__]
    return lines[0].rstrip(".")[:500]


def begin(store: Store, target: Target, staleness: Staleness, **columns: Any) -> dict[str, Any]:
    """Record an attempt before it reads anything, so that one which is killed leaves its target stale."""
    row = {
        "run": store.highest(RUNS, "run") + 1,
        "target": target.name,
        "experiment_id": target.experiment_id,
        "attempt": 1,
        "status": "running",
        "reason": "; ".join(staleness.reasons),
        "rebuild": staleness.rebuild,
        "started_at": datetime.now(UTC),
        "through_entry": last_entry(store),
        "through_change": last_change(store),
        "fingerprints": json.dumps(dict(target.fingerprints)),
        "input_versions": json.dumps({each.table.name: store.version(each.table) for each in target.inputs}),
    } | columns
    store.append(RUNS, RUNS.of([row]))
    return row


def end(store: Store, row: dict[str, Any], error: BaseException | None, **columns: Any) -> None:
    outcome = {"status": "failed", "error": cause(error)} if error else {"status": "succeeded"}
    ended = row | outcome | {"ended_at": datetime.now(UTC)} | columns
    store.replace(RUNS, RUNS.of([ended]), Among("run", [row["run"]]))


@contextmanager
def attempt(store: Store, target: Target, staleness: Staleness) -> Iterator[None]:
    row = begin(store, target, staleness)
    try:
        yield
    except Exception as error:
        end(store, row, error)
        raise
    end(store, row, None)
