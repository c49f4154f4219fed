"""The boundary registry as users see it."""

from __future__ import annotations

from datetime import UTC, datetime
from difflib import get_close_matches
from typing import TYPE_CHECKING

import polars as pl

from ..conf.errors import AcrelakeError
from ..gold.tables import ACRE_M2
from ..registry import audit
from ..registry.tables import BOUNDARIES
from ..storage.tables import Among
from .delivery import checked_flags

if TYPE_CHECKING:
    from .lake import Lake

_ACRES = (pl.col("area_m2") / ACRE_M2).alias("acres")


class Boundaries:
    def __init__(self, lake: Lake) -> None:
        self._lake = lake

    def list(self, *, retired: bool = False) -> pl.DataFrame:
        """Each field's revision in force now, or its first if that is yet to come."""
        rows = self._lake.opened().rows(BOUNDARIES, columns=[name for name in BOUNDARIES.names if name != "geometry"])
        start = pl.col("effective_from")
        current = rows.filter((start <= datetime.now(UTC)) | (start == start.min().over("zone_id")))
        current = current.sort("zone_id", "effective_from", "revision").unique(
            "zone_id", keep="last", maintain_order=True
        )
        current = current.select("zone_id", "name", "revision", "effective_from", "area_m2", _ACRES, "retired")
        return current if retired else current.filter(~pl.col("retired")).drop("retired")

    def show(self, zone_id: str) -> pl.DataFrame:
        """Every revision of a field, in the order in which they are in force."""
        rows = self._lake.opened().rows(BOUNDARIES, Among("zone_id", [zone_id]))
        if rows.is_empty():
            close = get_close_matches(zone_id, self.list(retired=True)["zone_id"].to_list(), n=1)
            hint = f"did you mean {close[0]}?" if close else "`acrelake boundaries list` shows them."
            raise AcrelakeError(f"There is no field {zone_id!r}; {hint}")
        return rows.sort("effective_from", "revision").select(
            *("zone_id", "name", "revision", "effective_from", "recorded_at", "retired", "area_m2", _ACRES),
            *("source_crs", "crs_assumed", "repair", "payload_id"),
        )

    def retire(self, zone_id: str, effective_from: datetime | str | None = None) -> None:
        """End a field, from now unless a date is given. Events before that keep it; later ones are anchored anew."""
        date = checked_flags({"effective_from": effective_from}).effective_from or datetime.now(UTC)
        store = self._lake.opened()
        with store.writing():
            self._lake.refresh()
            standing = self.show(zone_id).filter(pl.col("effective_from") <= date)
            if standing.is_empty() or standing["retired"][-1]:
                raise AcrelakeError(
                    f"{zone_id} is not in use on {date:%Y-%m-%d}; `acrelake boundaries show` gives its dates."
                )
            audit.record(store, "retire", {"zone_id": zone_id, "effective_from": date.isoformat()})
            self._lake.refresh()
