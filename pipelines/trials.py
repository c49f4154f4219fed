"""The experiment registry as users see it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ..registry.experiments import Experiment, Registration, register
from ..registry.tables import EXPERIMENTS
from .experiments import checked
from .graph import STAGES
from .status import standings

if TYPE_CHECKING:
    from .lake import Lake


class Experiments:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    def add(self, file: str | Path) -> Experiment:
        """Register an experiment from its YAML file, or update it. The next refresh runs it."""
        path = Path(file).expanduser().resolve()
        experiment = Experiment.read(path)
        checked(experiment)
        registry = [stage for stage in STAGES if stage.table is EXPERIMENTS]
        with self._lake.store.writing():
            self._lake.runner.run_stages(registry)
            register(self._lake.store, Registration(experiment, path))
            self._lake.runner.run_stages(registry)
        return experiment

    def list(self) -> pl.DataFrame:
        """Each experiment, and why it is stale if it is."""
        store = self._lake.opened()
        found = [each for each in standings(store, self._lake.settings) if each.experiment_id]
        freshness = pl.DataFrame(
            [(each.experiment_id, each.stale, "; ".join(each.reasons) or None) for each in found],
            schema={"experiment_id": pl.String, "stale": pl.Boolean, "reason": pl.String},
            orient="row",
        )
        known = store.rows(EXPERIMENTS, columns=["experiment_id", "template", "schema_name"])
        return known.join(freshness, on="experiment_id").sort("experiment_id")
