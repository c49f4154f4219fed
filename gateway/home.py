"""Where a gateway keeps its inbox and keys."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from ..storage.delta_lake import HOUSEKEEPING

if TYPE_CHECKING:
    from ..pipelines.lake import Lake


def home_of(lake: Lake) -> Path:
    """A lake that is elsewhere has only a cache on this machine, which is no place for what must not be lost."""
    if folder := lake.settings.gateway.folder:
        return lake.path / Path(folder).expanduser()
    if lake.store.location == str(lake.path):
        return lake.path / HOUSEKEEPING / "gateway"
    return user_data_path("acrelake") / "gateways" / lake.path.name
