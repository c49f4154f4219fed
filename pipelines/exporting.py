"""What `export` can be asked for, and where each one's rows come from."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..conf.errors import AcrelakeError
from ..registry.tables import BOUNDARIES

if TYPE_CHECKING:
    from .lake import Lake


@dataclass(frozen=True)
class Exported:
    target: str
    rows: int
    gaps: list[str] = field(default_factory=list)
    """What a worksheet lacks, and how to supply it."""


def export(lake: Lake, what: str, target: str | None, format: str | None, season: int | None) -> Exported:
    from ..report import exports, fiboa, worksheets

    store, is_query = lake.opened(), bool(re.search(r"\s", what.strip()))
    usual = format or ("parquet" if what == "boundaries" else "csv")
    target = target or f"{'query' if is_query else what}.{exports.suffix_of(usual)}"
    if what == "boundaries":
        current = store.rows(BOUNDARIES).join(lake.boundaries.list(), on=["zone_id", "revision"], how="semi")
        return Exported(target, exports.export([fiboa.as_fiboa(current.sort("zone_id"))], target, format, fiboa.ABOUT))
    if what in worksheets.WORKSHEETS:
        sheet = worksheets.WORKSHEETS[what](store, lake.settings.paperwork, season)
        return Exported(target, exports.export([sheet.rows], target, format), sheet.gaps)
    query = what if is_query else f"SELECT * FROM {lake.relation(what).name}"
    if season is not None:
        if is_query or "season" not in (column.name for column in lake.relation(what).columns):
            raise AcrelakeError("--season needs a table with a `season` column; export a query with a WHERE instead.")
        query += f" WHERE season = {int(season)}"
    return Exported(target, exports.export(store.stream(query, lake.relations(query)), target, format))
