"""The stages, each after those that it reads; and every table and view that users can query."""

import polars as pl

from ..bronze.tables import PAYLOADS
from ..gold.platform_tables import DEVICE_HEALTH, EXPERIMENT_ACTIVITY, EXPERIMENT_COMPARISON
from ..gold.tables import ACREAGE, OPERATIONS
from ..registry.freshness import Input
from ..registry.results import FROZEN
from ..registry.tables import AUDIT, BOUNDARIES, CHANGES, EXPERIMENTS, RUNS
from ..silver.measurement_tables import MEASUREMENTS, SET_ASIDE
from ..silver.tables import EVENTS, FIXES, QUARANTINE, VALIDATED
from ..storage.tables import Table, View
from .stage import Stage


def _validated(kind: str) -> Input:
    return Input(VALIDATED, pl.col("kind") == kind)


STAGES = (
    Stage(EXPERIMENTS, "experiments", code=["registry/experiments.py"], actions=["register", "archive"]),
    Stage(
        VALIDATED,
        "validated",
        code=[
            "silver/readers/**/*.py",
            *(
                f"silver/{name}.py"
                for name in ("contracts", "crs", "outlines", "rules", "telemetry", "times", "validation")
            ),
            "silver/measurements.py",
            "silver/sensor_units.py",
        ],
        actions=["deliver", "replay", "discard"],
        settings=["sources", "clock", "passes", "limits", "sensor_units"],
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
    Stage(
        MEASUREMENTS,
        "measurements",
        code=["silver/anchoring.py", "silver/measurement_settling.py"],
        inputs=[_validated("measurement"), Input(BOUNDARIES)],
        settings=["anchoring", "measurements"],
    ),
    Stage(
        DEVICE_HEALTH,
        "device_health",
        code=["gold/device_health.py"],
        inputs=[Input(VALIDATED, pl.col("kind").is_in(["telemetry", "measurement"])), Input(FIXES)],
    ),
)

_RESEARCH = (SET_ASIDE, FROZEN, EXPERIMENT_ACTIVITY, EXPERIMENT_COMPARISON)

RELATIONS: tuple[Table | View, ...] = tuple(
    sorted(
        (PAYLOADS, AUDIT, CHANGES, RUNS, EVENTS, QUARANTINE, *_RESEARCH, *(stage.table for stage in STAGES)),
        key=lambda each: each.name,
    )
)
