"""How areas are written on worksheets."""

from typing import Literal

from pydantic import Field

from .models import Strict


class PaperworkSettings(Strict):
    unit: Literal["acres", "hectares"]
    decimals: int = Field(ge=0, le=4)
