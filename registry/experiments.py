"""An experiment's definition, as its file gives it and as the registry keeps it."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
from pydantic import Field, field_validator, model_validator

from ..conf.errors import AcrelakeError
from ..conf.models import Strict, read_yaml, validated
from ..storage.store import Store
from . import audit
from .tables import EXPERIMENTS


class Selection(Strict):
    """Which data an experiment sees. A key that is left out selects everything; `from` and `to` are whole UTC days."""

    COLUMNS: ClassVar = ("zone_id", "device_id", "animal_id", "day")

    zones: list[str] | None = Field(default=None, min_length=1)
    devices: list[str] | None = Field(default=None, min_length=1)
    animals: list[str] | None = Field(default=None, min_length=1)
    first_day: date | None = Field(default=None, alias="from")
    last_day: date | None = Field(default=None, alias="to")

    @model_validator(mode="after")
    def _in_order(self) -> "Selection":
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("`from` is after `to`")
        return self

    @property
    def lists(self) -> dict[str, tuple[str, list[str]]]:
        """By column, the key that selects on it and its values."""
        keys = zip(self.COLUMNS, ("zones", "devices", "animals"), strict=False)
        return {column: (key, values) for column, key in keys if (values := getattr(self, key))}

    def picks(self, columns: tuple[str, ...]) -> pl.Expr:
        """Whether a slice with these columns is selected."""
        tests = [pl.col(column).is_in(values) for column, (_, values) in self.lists.items() if column in columns]
        if "day" in columns:
            tests.append(pl.col("day").is_between(self.first_day or date.min, self.last_day or date.max))
        return pl.all_horizontal(pl.lit(True), *tests)


class Experiment(Strict):
    id: str
    template: str
    select: Selection = Selection()
    params: dict[str, Any] = Field(default_factory=dict)

    @field_validator("id")
    @classmethod
    def _usable_as_a_schema(cls, text: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", text):
            raise ValueError("use up to 64 letters, digits, `-` and `_`")
        return text

    @property
    def schema_name(self) -> str:
        return "exp_" + self.id.lower().replace("-", "_")

    @classmethod
    def read(cls, file: Path) -> "Experiment":
        return validated(cls, read_yaml(file), str(file))


@dataclass(frozen=True)
class Registration:
    experiment: Experiment
    file: Path | None

    def edited(self) -> Experiment | None:
        """What the experiment's file says now, if that differs. A file that is gone changes nothing."""
        now = Experiment.read(self.file) if self.file and self.file.exists() else self.experiment
        # A file that now names another id has been reused for another experiment.
        return now if now != self.experiment and now.id == self.experiment.id else None


def registered(store: Store) -> list[Registration]:
    return [
        Registration(Experiment.model_validate_json(row["definition"]), row["file"] and Path(row["file"]))
        for row in store.rows(EXPERIMENTS).sort("experiment_id").iter_rows(named=True)
    ]


def register(store: Store, new: Registration) -> bool:
    """Put a definition in the ledger, unless it stands already."""
    for known in registered(store):
        if known == new:
            return False
        if known.experiment.schema_name == new.experiment.schema_name and known.experiment.id != new.experiment.id:
            raise AcrelakeError(
                f"`{new.experiment.id}` would share the schema {new.experiment.schema_name} with the experiment"
                f" `{known.experiment.id}`; choose another id."
            )
    definition = new.experiment.model_dump(mode="json", by_alias=True, exclude_none=True)
    audit.record(store, "register", {"definition": definition, "file": new.file and str(new.file)})
    return True


def definitions(registrations: list[audit.Entry]) -> pl.DataFrame:
    """The rows of `registry.experiments` that these ledger entries leave."""
    rows = {}
    for entry in registrations:
        experiment = Experiment.model_validate(entry.detail["definition"])
        rows[experiment.id] = {
            "experiment_id": experiment.id,
            "schema_name": experiment.schema_name,
            "template": experiment.template,
            "definition": experiment.model_dump_json(by_alias=True, exclude_none=True),
            "file": entry.detail["file"],
            "registered_at": entry.recorded_at,
        }
    return EXPERIMENTS.of(rows.values())
