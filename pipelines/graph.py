"""The stages, each after those that it reads; and every table and view that users can query."""

import polars as pl

from ..bronze.tables import PAYLOADS
from ..gold.tables import ACREAGE, OPERATIONS
from ..registry.freshness import Input
from ..registry.tables import AUDIT, BOUNDARIES, CHANGES, EXPERIMENTS, RUNS
from ..silver.tables import EVENTS, FIXES, QUARANTINE, VALIDATED
from ..storage.tables import Table, View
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
            *("conf/vendors/*.yml", "conf/mappings.py", "conf/units.*", "conf/crops.*"),
            *(
                f"silver/{name}.py"
                for name in ("contracts", "crs", "outlines", "rules", "telemetry", "times", "validation")
            ),
        ],
        actions=["deliver", "replay", "discard"],
        settings=["sources", "clock", "passes", "limits"],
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
        code=[
            *(f"silver/{name}.py" for name in ("anchoring", "cleaning", "fixes", "identity", "passes", "settling")),
            "conf/crops.*",
        ],
        inputs=[_validated("telemetry"), Input(BOUNDARIES)],
        settings=["anchoring", "cleaning", "passes"],
    ),
    Stage(
        OPERATIONS,
        "operations",
        code=[
            *(f"gold/{name}.py" for name in ("amounts", "operations", "outline", "reopening", "stretches", "swaths")),
            "conf/crops.*",
        ],
        inputs=[Input(FIXES), Input(BOUNDARIES)],
        settings=["operations", "seasons"],
    ),
    Stage(ACREAGE, "acreage", code=["gold/acreage.py"], inputs=[Input(OPERATIONS), Input(BOUNDARIES)]),
)

RELATIONS: tuple[Table | View, ...] = tuple(
    sorted(
        (PAYLOADS, AUDIT, CHANGES, RUNS, EVENTS, QUARANTINE, *(stage.table for stage in STAGES)),
        key=lambda each: each.name,
    )
)
