"""The record of each attempt at a target."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from ..storage.store import Store
from ..storage.tables import Among
from .audit import last_entry
from .changes import last_change
from .freshness import Staleness, Target
from .tables import RUNS


def cause(error: BaseException) -> str:
    """One line for an error. Spark wraps an executor's in pages of traceback, of which the last exception matters."""
    raised = re.findall(r"^[\w.]*(?:Error|Exception): .*", str(error), re.MULTILINE)
    lines = raised[-1:] or str(error).strip().splitlines() or [type(error).__name__]
    return lines[0].rstrip(".")[:500]


@contextmanager
def attempt(store: Store, target: Target, staleness: Staleness) -> Iterator[None]:
    """Record a run before it starts, so that one which is killed leaves its target stale."""
    row = {
        "run": store.highest(RUNS, "run") + 1,
        "target": target.name,
        "experiment_id": target.experiment_id,
        "status": "running",
        "reason": "; ".join(staleness.reasons),
        "rebuild": staleness.rebuild,
        "started_at": datetime.now(UTC),
        "through_entry": last_entry(store),
        "through_change": last_change(store),
        "fingerprints": json.dumps(dict(target.fingerprints)),
    }
    store.append(RUNS, RUNS.of([row]))
    try:
        yield
        row["status"] = "succeeded"
    except Exception as error:
        row |= {"status": "failed", "error": cause(error)}
        raise
    finally:
        store.replace(RUNS, RUNS.of([row | {"ended_at": datetime.now(UTC)}]), Among("run", [row["run"]]))
