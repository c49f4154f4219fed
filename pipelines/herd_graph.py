"""The stages of the reference tables and the herd, each after those that it reads."""

import polars as pl

from ..gold.herd.tables import ALERTS, ANIMAL_DAYS, HERD_DAYS, SENSOR_DAYS
from ..registry.freshness import Input
from ..silver.herd.tables import KIND, OBSERVATIONS, RESUBMISSIONS, SUBMISSIONS
from ..silver.references import REFERENCES
from ..silver.references.declaration import REFERENCE_ROWS
from ..silver.references.herd import ANIMALS, ASSIGNMENTS, LOCATIONS
from ..silver.tables import VALIDATED
from .stage import Stage

_PIECES = Input(VALIDATED, pl.col("kind") == KIND)
_SETTLING = [f"silver/herd/{name}.py" for name in ("register", "roll_up", "settling")]


def _gold(*names: str) -> list[str]:
    return ["pipelines/regrouping.py", *(f"gold/herd/{name}.py" for name in names)]


HERD_STAGES = (
    Stage(
        REFERENCE_ROWS,
        "references",
        code=["silver/references/*.py"],
        inputs=[Input(VALIDATED, pl.col("kind").is_in([each.kind for each in REFERENCES]))],
    ),
    Stage(
        SUBMISSIONS,
        "submissions",
        code=_SETTLING,
        inputs=[_PIECES, *(Input(each.table) for each in (ANIMALS, ASSIGNMENTS, LOCATIONS))],
    ),
    Stage(RESUBMISSIONS, "resubmissions", code=["silver/herd/resubmissions.py"], inputs=[Input(SUBMISSIONS)]),
    Stage(
        OBSERVATIONS,
        "observations",
        code=_SETTLING,
        inputs=[_PIECES, Input(SUBMISSIONS), Input(RESUBMISSIONS)],
        settings=["metrics"],
    ),
    Stage(
        SENSOR_DAYS,
        "sensor_days",
        code=_gold("days"),
        inputs=[Input(OBSERVATIONS), Input(LOCATIONS.table)],
        settings=["metrics", "herd.days"],
    ),
    Stage(
        ANIMAL_DAYS,
        "animal_days",
        code=_gold("baselines", "days"),
        inputs=[Input(SENSOR_DAYS)],
        settings=["metrics", "herd.baseline"],
    ),
    Stage(HERD_DAYS, "herd_days", code=_gold("days"), inputs=[Input(SENSOR_DAYS)]),
    Stage(
        ALERTS,
        "alerts",
        code=_gold("alerts"),
        inputs=[Input(ANIMAL_DAYS), Input(SENSOR_DAYS), Input(ANIMALS.table)],
        settings=["herd.alerts"],
    ),
)

REFERENCE_TABLES = tuple(each.table for each in REFERENCES)
