"""Whose data is it? The reference tables give a device its animal, and an animal her location."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import polars as pl

from ...storage.store import Store
from ..references.declaration import moment
from ..references.herd import ANIMALS, ASSIGNMENTS, LOCATIONS


@dataclass(frozen=True)
class Register:
    locations: pl.DataFrame
    animals: pl.DataFrame
    assignments: pl.DataFrame

    @classmethod
    def of(cls, store: Store) -> Self:
        return cls(*(store.rows(each.table, columns=each.names) for each in (LOCATIONS, ANIMALS, ASSIGNMENTS)))

    def place(self, records: pl.DataFrame) -> pl.DataFrame:
        """Fill in `animal_id` and `location_id`. `unknown` says why a record has no animal, and is else null."""
        animal, device = pl.col("animal_id"), pl.col("device_id")
        if self.assignments.is_empty():
            records = records.with_columns(animal.fill_null(device))
        elif records["device_id"].is_not_null().any():
            worn = records.sort("starts_at").join_asof(
                self._periods(), left_on="starts_at", right_on="since", by="device_id", check_sortedness=False
            )
            wearer = pl.when((pl.col("starts_at") < pl.col("until")).fill_null(True)).then("wearer")
            records = worn.with_columns(animal.fill_null(wearer)).select(records.columns)
        homes = self.animals.select("animal_id", home="location_id")
        keeps_register = pl.col("location_id").is_in(homes["home"].unique().implode())
        unworn = pl.format("{} is assigned to no animal on {}", device, pl.col("starts_at").dt.date())
        stranger = pl.format("{} is not in the register of {}", animal, "location_id")
        why = pl.when(animal.is_null()).then(unworn).when(keeps_register & pl.col("home").is_null()).then(stranger)
        unknown = pl.when(~pl.col("is_deleted")).then(why)
        placed = records.join(homes, on="animal_id", how="left", maintain_order="left")
        return placed.with_columns(pl.col("location_id").fill_null(pl.col("home")), unknown=unknown).drop("home")

    def _periods(self) -> pl.DataFrame:
        """An end given as a date includes that day. If the next period starts then, the join prefers that."""
        zones = self.animals.join(self.locations, on="location_id").select("animal_id", "timezone")
        rows = self.assignments.join(zones, on="animal_id", how="left").with_columns(
            pl.col("timezone").fill_null("UTC")
        )
        whole_day = pl.when(pl.col("assigned_to").str.len_chars() == 10).then(timedelta(days=1)).otherwise(timedelta())
        periods = [
            own.select(
                "device_id",
                wearer="animal_id",
                since=_at("assigned_from", moment("assigned_from"), zone),
                until=_at("assigned_to", moment("assigned_to") + whole_day, zone),
            )
            for (zone,), own in rows.partition_by("timezone", as_dict=True).items()
        ]
        return pl.concat(periods).sort("since")


def _at(column: str, as_utc: pl.Expr, zone: str) -> pl.Expr:
    def local(wall: pl.Expr) -> pl.Expr:
        return wall.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.convert_time_zone("UTC")

    has_offset = pl.col(column).str.contains(r"T.*[Z+-]")
    return pl.when(has_offset).then(as_utc).otherwise(local(as_utc).fill_null(local(as_utc + timedelta(hours=1))))
