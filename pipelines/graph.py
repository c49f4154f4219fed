"""The stages, each after those that it reads; and every table and view that users can query."""

import polars as pl

from ..bronze.tables import PAYLOADS
from ..gold.tables import ACREAGE, OPERATIONS
from ..registry.deliveries import DELIVERIES
from ..registry.freshness import Input
from ..registry.tables import AUDIT, BOUNDARIES, CHANGES, EXPERIMENTS, RUNS
from ..silver.references.declaration import REFERENCE_ROWS
from ..silver.tables import EVENTS, FIXES, QUARANTINE, VALIDATED
from ..storage.tables import Table, View
from .herd_graph import HERD_STAGES, REFERENCE_TABLES
from .stage import Stage


def _validated(kind: str) -> Input:
    return Input(VALIDATED, pl.col("kind") == kind)


STAGES = (
    Stage(EXPERIMENTS, "experiments", code=["registry/experiments.py"], actions=["register"]),
    Stage(
        VALIDATED,
        "validated",
        code=[
            "silver/readers/**/*.py",
            "silver/references/*.py",
            *(f"silver/herd/{name}.py" for name in ("checking", "contract", "hashing")),
            *(
                f"silver/{name}.py"
                for name in ("contracts", "crs", "outlines", "rules", "telemetry", "times", "validation")
            ),
        ],
        actions=["deliver", "replay", "discard"],
        settings=["sources", "clock", "passes", "limits", "metrics"],
    ),
    Stage(
        BOUNDARIES,
        "boundaries",
        code=["registry/boundaries.py"],
        inputs=[_validated("boundary")],
        actions=["retire"],
        settings=["boundaries"],
    ),
    Stage(
        FIXES,
        "fixes",
        code=[f"silver/{name}.py" for name in ("anchoring", "fixes", "identity", "passes", "settling")],
        inputs=[_validated("telemetry"), Input(BOUNDARIES)],
        settings=["anchoring", "passes"],
    ),
    Stage(
        OPERATIONS,
        "operations",
        code=[f"gold/{name}.py" for name in ("operations", "outline", "reopening", "stretches", "swaths")],
        inputs=[Input(FIXES), Input(BOUNDARIES)],
        settings=["operations", "seasons"],
    ),
    Stage(ACREAGE, "acreage", code=["gold/acreage.py"], inputs=[Input(OPERATIONS), Input(BOUNDARIES)]),
    *HERD_STAGES,
    Stage(DELIVERIES, "deliveries", code=[], actions=["deliver"]),  # Last, when every record has its fate.
)

SETTLING = [
    stage for stage in STAGES if stage.table in (BOUNDARIES, REFERENCE_ROWS) or stage.table.name.startswith("silver.")
]
"""The stages that decide what becomes of a record."""

RELATIONS: tuple[Table | View, ...] = tuple(
    sorted(
        (PAYLOADS, AUDIT, CHANGES, RUNS, EVENTS, QUARANTINE, *REFERENCE_TABLES, *(stage.table for stage in STAGES)),
        key=lambda each: each.name,
    )
)
